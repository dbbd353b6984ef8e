"""How a rig takes a shot: a rig file's `[shot]` table. docs/shots.md explains each key."""

from pydantic import BaseModel, ConfigDict, Field, model_validator

from heatlight.capture.camera import TriggerMode

MOST_EXPOSURES = 20
LONGEST_TRANSIENT_S = 600.0


class ShotRecipe(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    trigger: TriggerMode = "free"
    # None: what free-running cameras can always reach, from their frame rates.
    max_skew_ms: float | None = Field(default=None, gt=0, le=1000)
    pairing_timeout_s: float = Field(default=10.0, gt=0, le=600)
    retakes: int = Field(default=3, ge=0, le=20)
    frames_averaged: int = Field(default=5, ge=1, le=100)
    min_exposures: int = Field(default=1, ge=1, le=MOST_EXPOSURES)
    max_exposures: int = Field(default=MOST_EXPOSURES, ge=1, le=MOST_EXPOSURES)
    max_exposure_ms: float = Field(default=250.0, gt=0, le=30_000)
    shutter_interval_s: float = Field(default=180.0, ge=0)
    shutter_drift_k: float = Field(default=0.5, gt=0)
    light_settle_s: float = Field(default=60.0, ge=0)
    reconnect_s: float = Field(default=10.0, ge=0, le=3600)
    transient_s: float | None = Field(default=None, gt=0, le=LONGEST_TRANSIENT_S)

    @model_validator(mode="after")
    def _exposure_counts_are_in_order(self) -> "ShotRecipe":
        if self.min_exposures > self.max_exposures:
            raise ValueError(
                f"min_exposures ({self.min_exposures}) is more than "
                f"max_exposures ({self.max_exposures})"
            )
        return self
