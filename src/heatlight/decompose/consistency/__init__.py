"""One albedo across shots: `views` (each shot, small), `overlaps` (which to compare), `ties`
(matched points of two), `fields` (smooth corrections) and `joint` (whole groups of shots)."""
