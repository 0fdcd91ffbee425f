"""What a site stores of the lessons that its rooms teach other sites."""

from corrfl_schemas.sharing import Fit
from corrfl_stream.state.checkpoint import Versioned
from corrfl_stream.state.stored import Stored


class SavedLesson(Stored):
    joined_at: int
    review_at: int
    fits: tuple[Fit, ...]


class SavedLessons(Versioned):
    rooms: dict[str, SavedLesson]
