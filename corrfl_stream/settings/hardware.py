"""Where the autoencoder trains."""

from typing import Literal

from corrfl_schemas.errors import InputError
from corrfl_stream.settings.section import Section


class Hardware(Section):
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where CorrFL trains. auto tries the GPU, and takes the CPU if there is none or it does not work."""

    def use(self) -> None:
        """Call it before any state is made or restored. It loads torch."""
        from corrfl_stream.learning.rebuild import tensors

        try:
            tensors.choose_device(self.device)
        except tensors.NoGpuError as error:
            raise InputError(f"--device cuda: {error}. Give --device cpu, or leave it out.") from None
