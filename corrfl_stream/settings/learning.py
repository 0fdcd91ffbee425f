"""How nodes learn, how long a silent group is waited for, and where the autoencoder trains."""

from typing import Annotated, Literal

from pydantic import Field

from corrfl_schemas.errors import InputError
from corrfl_stream.learning.presets import PRESETS
from corrfl_stream.learning.recipe import PresetName, Recipe
from corrfl_stream.roles.core.codec import Precision
from corrfl_stream.roles.core.timing import Timeouts
from corrfl_stream.settings.section import Duration, Seconds, Section, pairs


class Learning(Section):
    preset: PresetName = "default"
    """The forecaster and autoencoder: ours, or those of the paper."""
    method: Literal["blend", "corrfl"] = "blend"
    """What is published for a missing group: CorrFL blended with peer delta, or CorrFL alone."""
    mdf: int = Field(5, ge=1, le=1000)
    """Batches of 8 minutes between dispatches of weights."""
    horizon: Duration = Field(5, ge=1, le=240)
    """How far ahead to forecast, in minutes."""
    cycle: Annotated[Duration, Field(ge=1)] | None = None
    """How often nodes take up their group's FedAvg, such as 12h. The preset has a default."""
    warmup: Annotated[Duration, Field(ge=0)] | None = None
    """How much data the trainer must see before it publishes anything but frozen weights, such as 1d."""
    seed: int = Field(0, ge=0, lt=2**32)
    """Seeds the first weights."""
    encoding: Precision | None = None
    """How weights travel. By default 4bit, and exact with the paper preset."""

    @property
    def recipe(self) -> Recipe:
        cycle_min = self.cycle or PRESETS[self.preset].cycle_min
        warmup_min = Recipe.warmup_min if self.warmup is None else self.warmup
        return Recipe(self.preset, self.method, self.mdf, self.horizon, cycle_min, warmup_min, self.seed)

    @property
    def precision(self) -> Precision:
        return self.encoding or PRESETS[self.preset].encoding


class Patience(Section):
    timeout: Seconds | None = None
    """Seconds unheard before a group is missing. By default three intervals ÷ speed, at least 3."""
    group_timeouts: Annotated[dict[str, Seconds], pairs("seconds by group, such as m1=600,m2=90")] = Field(
        default_factory=dict
    )
    """Other timeouts for some groups, such as m1=600,m2=90."""

    @property
    def timeouts(self) -> Timeouts:
        return Timeouts(self.timeout, self.group_timeouts)


class Hardware(Section):
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where CorrFL trains. auto tries the GPU, and takes the CPU if there is none or it does not work."""

    def use(self) -> None:
        """Choose the device, which imports torch. Call this before any state is made or restored."""
        from corrfl_stream.learning.rebuild import tensors

        try:
            tensors.choose_device(self.device)
        except tensors.NoGpuError as error:
            raise InputError(f"--device cuda: {error}. Give --device cpu, or leave it out.") from None
