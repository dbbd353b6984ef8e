"""The hand-set numbers of `ddip` and `direct`, besides `DdipSettings` and the network's own units.

Brightness is a natural logarithm. "Relative" means over the photograph's contrast. Those marked
(tuned) were chosen on the reference scenes, as docs/method.md describes.
"""

# The grid. The network is trained on scenes of about this size.
GRID_PIXELS = 320 * 240
LIT_PERCENTILE = 80  # the shading that counts as full, white light; training uses the same

# `direct`
# The network splits a doubtful edge between the layers, but a real edge is of one kind. These
# steepen its logits (tuned).
SHARP_GAIN, SLOW_GAIN = 3.0, 2.0
# In twigs and leaves, that would leave speckle. So the sharp gain falls to 1 as the share of nearby
# pixels with a steep edge goes from the first of these to the second (tuned).
CLUTTER_SHARES = (0.5, 0.85)
CLUTTER_STEP, CLUTTER_WINDOW_PX = 0.3, 13  # what counts as steep, relative, and as nearby

# From the first to the second of these, `model_fit` says that the paper's model holds exactly, and
# the closed form takes over from the network. Outdoor pairs reach 0.7, and rendered charts 0.8.
EXACT_FITS = (0.82, 0.92)
EXACT_BELIEFS = (0.2, 0.32)  # likewise for the network's mean belief in it; outdoors 0.06 (tuned)
EXACT_LABEL_SHARE = (
    0.5  # of the pairs' labels that then come from it; the rest mend its small errors
)

# Sky and own heat
POSSIBLE = 0.2  # from this chance on, a pixel may be either, and is left out of the scene's range
DARKEST_SKY = 1.5  # below the scene's usual brightness; what is darker is a blue shadow
LEAST_SKYLIKE_SHARE = 0.1  # of a region of sky must be as cold as the scene's coldest tenth
OUTLYING_SPREADS = 0.5  # beyond the scene's middle 80% of (compressed) heat, in widths of that
STRAY_SPREADS, EXPLAINING_CONTRAST = 3.0, 0.7  # so far outside, and no darker or brighter than this
STRAY_USUAL_SHARE = 0.8  # of a stray region must look that usual; its border never does
LEAST_FOUND_SHARE = 0.15  # of such a region, for the network's finding to cover all of it

# The colour of shadows
TINT_SPREADS = (0.3, 0.15, 0.1)  # by round: an edge whose tint is so far off is an object's border
TINT_STEEP_EDGE = 0.1  # relative; beyond this, an edge counts by its step and not by its square
TINT_PAINT_PENALTY = 8.0  # an edge that is a third as much paint as light counts half
TINT_BLUR, TINT_PRIOR = 1.5, 0.002  # how local the fit is, in eighths of the grid (tuned)

# Looks, as zooms of the grid
FIRST_ZOOM = 0.7  # it only gives the next look an answer to mend (tuned)
# With whether each is mirrored (tuned). The first must be 1, and the first and last unmirrored.
POOLED_LOOKS = ((1.0, False), (1.0, True), (1.4, True), (2.0, False))
FINEST_ZOOM = 4.0  # there, a thermal pixel is as coarse as any in training
DETAIL_BLUR_PX = 0.6  # hides the coarser grid's pixels

# Point pairs
PAIR_SPACING_PX, PAIR_BATCHES = 2.6, 12  # about one pair for each pixel, in all
PAIR_REACH_PX = (4.0, 220.0)  # a little further than the pair network is trained (tuned)
LABEL_POWER = 5  # a label of 87% pulls half as hard as a sure one, and one of 50% barely (tuned)
FAINT_PAIR_WEIGHT = 0.25  # of a pair with no contrast, as in training
TIE_SLACK = 0.03  # relative; keeps faint texture from being ironed out of a layer
ONE_LIGHT_PX = 300.0  # one light still fades with distance, so that label does too (tuned)

# The two layers
EDGE_STIFFNESS = 7.0  # the edge loss is quadratic for small misses, so that Adam settles
EDGE_FIRMNESS = 5.0  # times `direct`'s, so that it holds against the pairs (tuned)
GUIDE_SCALE, PIXEL_SCALE, TINT_SCALE = 0.15, 12.0, 0.03  # how far one step moves each output
COLOUR_REACH = 0.25  # relative chroma; points that differ by more are of two paints
COLOUR_WEIGHT, TINT_PULL = 0.2, 0.3  # of the colour ties, and of the pull to the network's tint

# Hints
HINT_CENTRES, HINT_MOST_SHAKING = 400, 40  # bound the time for thousands of hints
HINT_SLACK = 0.005  # firm to a few percent; firmer, a doubtful hint spoils its neighbours (tuned)
HINT_SPOT_SLACK = 0.025  # the same for what is then mended on the spot
HINT_CHANGES = (0.05, 0.3)  # one that counts as none, and one whose area costs in full
HINT_AREA_WEIGHT = 25.0  # of the changed area, so that a shadow moves and not its ground
HINT_LARGE_MISS, HINT_GRAIN_SLACK = 0.4, 0.2  # a smaller miss spreads only this loosely (tuned)
HINT_DOUBT_POWER = 2  # of the expected error, in how far a region moves (tuned)
HINT_DOUBTS = (0.6, 3.0)  # the error's limits, over the picture's mean, before that power
HINT_DOUBT_EVENING = (5, 0.4)  # within so many pixels of the half grid, and so alike, relative
HINT_SURE = 2.5  # after that power; under this, a large miss shows that the doubt was too low
HINT_WIDTHS = (0.5, 0.02)  # of the picture's side: for regions, and for what they leave (tuned)
HINT_BRIGHTNESS, HINT_SHADING, HINT_CHROMA = 0.6, 0.6, 0.2  # a bump's widths in these, relative
HINT_HEAT = 1.0  # likewise, of a range of about 2 (tuned)

# Full size
OVERSHOOT = 0.25  # of log shading, for detail finer than the grid
NOISE_FLOORS = 3.0  # below this many, a pixel's colour is mostly noise

# Confidence
HALVING_ERROR = 0.25  # of log albedo
SURROUNDINGS_PX = 12  # what a pixel's error is measured against
