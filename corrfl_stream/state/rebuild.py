"""What is stored of a room's rebuilding. It loads torch."""

from typing import Annotated, Any, Literal

from pydantic import Field

from corrfl_stream.learning import rebuilder
from corrfl_stream.learning.paper import corrfl as paper
from corrfl_stream.learning.rebuild import autoencoder, corrfl, quorum, rebuilding, rehearsal, track
from corrfl_stream.learning.rebuild.tensors import to_device, to_host
from corrfl_stream.state.arrays import Array, Layout, Weights
from corrfl_stream.state.stored import Json, Stored, without


class TensorLayout(Layout):
    """Stored without its device, so that state moves between machines with and without a GPU."""

    def pack(self, working: Any) -> Array:
        return to_host(working)

    def unpack(self, array: Array) -> Any:
        return to_device(array.copy())


LayerTensor = Annotated[Array, TensorLayout("float32", "views", "inputs", "outputs")]
Coder = Annotated[Array, Layout("float32", "inputs", "outputs")]
FirstLayer = Annotated[Array, Layout("float32", "first-layer weights")]
Change = Annotated[Array, Layout("float64", "weights")]


class Form(Stored, twin=autoencoder.Form):
    rate: float
    averaged: bool
    losses: tuple[str, ...]


class Layer(Stored, twin=autoencoder.Layer):
    weights: LayerTensor
    momentum: LayerTensor
    variance: LayerTensor
    steps: Annotated[Array, TensorLayout("float32")]


class Autoencoder(Stored, twin=autoencoder.Autoencoder):
    form: Form
    sizes: dict[str, int]
    layers: list[Layer]
    steps: int
    report: Annotated[Array, TensorLayout("float32", "three losses, then the correlations")] | None


class Quorum(Stored, twin=quorum.Quorum, not_stored=("step_min",)):
    groups: tuple[str, ...]
    waited_min: int

    @staticmethod
    def from_version_1(old: Json) -> Json:
        return without(old, "step_min")


class CorrFL(Stored, twin=corrfl.CorrFL):
    kind: Literal["changes"]
    seed: int
    autoencoder: Autoencoder
    quorum: Quorum
    totals: (
        Annotated[Array, Layout("float32", "views", "a ring by step", ("raising", "lowering"), "rows")]
        | Annotated[Array, Layout("float32", 0)]
    )
    steps: int
    fresh: bool


class ChangeModel(Stored, twin=corrfl.ChangeModel):
    kind: Literal["changes"]
    encoders: dict[str, Coder]
    decoders: dict[str, Coder]


class Kept(Stored, twin=paper.Kept):
    ring: Annotated[Array, Layout("float32", "a ring by snapshot", "first-layer weights")]
    sums: Annotated[Array, Layout("float64", ("weights", "squares"), "first-layer weights")]


class PaperCorrFL(Stored, twin=paper.PaperCorrFL):
    kind: Literal["paper"]
    seed: int
    autoencoder: Autoencoder
    quorum: Quorum
    kept: dict[str, Kept]
    snapshots: int
    fresh: bool


class Scaling(Stored, twin=paper.Scaling):
    mean: FirstLayer
    deviation: FirstLayer


class PaperModel(Stored, twin=paper.PaperModel):
    kind: Literal["paper"]
    encoders: dict[str, Coder]
    decoders: dict[str, Coder]
    scalings: dict[str, Scaling]


class View(Stored, twin=rebuilder.View):
    columns: tuple[str, ...]
    weights: Weights


class Track(Stored, twin=track.Track):
    view: View
    learned: Change
    dispatches: int
    usual_square: float
    settling: int
    silent_steps: int


class Record(Stored, twin=rehearsal.Record):
    products: Annotated[Array, Layout("float64", *[("real", "corrfl", "peer_delta")] * 2)]
    reach: float


class Standing(Stored, twin=rehearsal.Standing):
    view: View
    learned: Change
    dispatches: int
    record: Record


class Mark(Stored, twin=rehearsal.Mark):
    observed_min: int
    model: ChangeModel | PaperModel = Field(discriminator="kind")
    groups: dict[str, Standing]


class Rehearsal(Stored, twin=rehearsal.Rehearsal):
    mark: Mark | None
    checked_min: int
    excused: list[str]
    records: dict[str, Record]


class Rebuilding(Stored, twin=rebuilding.Rebuilding, not_stored=("recipe", "extra")):
    corrfl: CorrFL | PaperCorrFL = Field(discriminator="kind")
    tracks: dict[str, Track]
    outages: dict[str, Mark]
    returning: dict[str, Mark]
    rehearsal: Rehearsal
    observed_min: int

    @staticmethod
    def from_version_1(old: Json) -> Json:
        return without(old, "recipe")
