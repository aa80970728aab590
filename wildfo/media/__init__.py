"""Reading images and video."""
