"""The hand-set numbers around the trained model. Those marked (tuned) were set on real scenes."""

# The model is trained with these, so a change needs new weights.
GRID_PIXELS = 320 * 240  # the size at which it sees a whole scene
PATCH_PX = 14  # the side of what the encoder describes, in the picture that it is given
FLOOR_SHARE = 0.01  # of the typical brightness: added before a logarithm, against noise near black
HUE_FLOOR = 0.3  # of that floor: added to each channel for its colour
CHROMA_AXES = ((2**-0.5, 0, -(2**-0.5)), (6**-0.5, -2 * 6**-0.5, 6**-0.5))
LIT_SHARE = 0.8  # the quantile of the shading that counts as full, white light
ADMM_ROUNDS = 3  # more cost time, and barely change the result
GRADIENT_WEIGHT = 0.001  # over a gradient's uncertainty, this is its weight in the L1 solve
LEVEL_REACH_PX = 50.0  # at larger scales the solve follows the network's coarse log shading
EQUAL_WITHIN = (0.06, 0.12)  # a pair is equal within this, plus this share of its contrast
TINT_SPREADS = (0.3, 0.15, 0.1)  # the robust fit's scale in each round; outliers are object borders
TINT_PRIOR = 0.002  # shrinks a local tint towards the global one where edges are few (tuned)
COLOUR_BLEED_PX = 5.0  # how far a phone's noise reduction blurs colour (tuned)
LEAST_BLEED = 1.5  # of saturation: where the blur would multiply it by less, it is left (tuned)

# The ensemble of `ddip`. Each chain of passes is listed as zooms of the grid, with whether each is
# mirrored. A chain's first pass is unguided, and gives the second something to correct.
CHAINS = (((0.7, True), (1.0, False)), ((1.4, False), (1.4, True)))  # (tuned)
FINEST_ZOOM = 2.8  # a last pass corrects their mean, and sees thin shadows and texture
LEAST_FINE_ZOOM = 2.4  # if that pass has more, an unguided one of its size joins the mean
ERROR_POWER = 5  # a pass's local weight is its expected error to minus this power (tuned)
DETAIL_BLUR_PX = 0.6  # of the grid: finer detail is the last pass's alone
TEXTURE_PX = 1.8  # of the photograph: still finer detail is the refiner's (tuned)
COLOUR_NOISE = 0.07  # a JPEG's error in chroma at the usual brightness, at most (tuned)
BLOTCH_PX = 4  # of the grid: how far deep shade borrows its colour from (tuned)

# The double deep image prior, besides `DdipSettings`
PAIR_SPACING_PX, PAIR_BATCHES = 5, 8
PAIR_REACH_PX = (4.0, 220.0)
LABEL_POWER = 5  # a label's weight is its probability to this power, so half at 87% (tuned)
EDGE_WEIGHT, EQUAL_WEIGHT, COLOUR_WEIGHT = 0.0075, 2.0, 0.2  # against the ordinal hinges (tuned)
EQUAL_SHADING_PX = 1000.0  # "equal shading" fades with distance, as a lamp's light does (tuned)
SAME_CHROMA = (0.1, 0.25)  # chroma distances: one material; one under a colour cast (tuned)

# Confidence
HALVING_ERROR = 0.25  # of log albedo
SURROUNDINGS_PX = 12  # errors are relative to their mean over this blur
POSSIBLY_UNMODELLED = 0.2  # a pixel with this probability is left out of the scene's statistics
DARKEST_SKY = 1.5  # below the usual log brightness; what is darker is a blue shadow
FAR_SPREADS = 0.5  # beyond the middle 80% of the thermal image, in widths of that
LEAST_REGION_SHARE = 0.12  # a region passes a test if this share of its pixels does
OUTLIER_SPREADS, OUTLIER_CONTRAST = 3.0, 0.7  # see `grid.without_outliers`

LONGEST_GRID_PX = 2560  # bounds the solve's matrices, for a panorama
DOUBLING_SLACK = 1.15  # the refiner's first step may be so much more than a doubling
TILE_PX, TILE_MARGIN_PX = 640, 40  # the margin is as far as the refiner sees

# Hints (tuned). A slack is a hint's noise variance: the larger, the more loosely it is fitted.
HINT_CENTRES = 400  # bounds the time for thousands of hints
HINT_WIDTHS = (0.5, 0.02)  # of the picture's side: for the wide fit, and then the narrow one
HINT_SLACKS = (0.005, 0.025)  # for those two; with less, a wrong hint spoils its neighbours
HINT_FEATURE_WIDTHS = (0.6, 0.2, 0.2, 0.6, 1.0)  # in brightness, two chromas, shading and thermal
HINT_LARGE_RESIDUAL, HINT_TEXTURE_SLACK = 0.4, 0.2  # a smaller residual may be texture: more slack
HINT_AREA_WEIGHT = 100.0  # of the changed area, so that a shadow moves and not its ground
HINT_CHANGES = (0.05, 0.3)  # the area cost is reweighted by second / (first + |change|)
HINT_ERRORS = (0.6, 3.0)  # the limits of the expected error over its mean; its square is a variance
