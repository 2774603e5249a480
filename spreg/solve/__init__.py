"""Finding the point that the certificate accepts: working sets, reweighting, paths and engines."""
