"""What a site stores of the lesson that it teaches other sites."""

from corrfl_schemas.sharing import Fit
from corrfl_stream.roles.checkpoint import Versioned


class SavedLesson(Versioned):
    joined_at: int
    review_at: int
    fits: tuple[Fit, ...]
