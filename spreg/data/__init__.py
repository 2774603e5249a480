"""Users' data. Only this layer knows dense from sparse from on-disk, or a frame from an array."""
