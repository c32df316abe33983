"""The media types that the service reads."""

JSON = "application/json"
NPZ = "application/x-npz"
NPY = "application/x-npy"
