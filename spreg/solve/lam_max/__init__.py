"""lam_max: the least strength past which a fit no longer changes."""
