"""Random 3D scenes, ray traced once into views that have form and shadows but no paint yet."""
