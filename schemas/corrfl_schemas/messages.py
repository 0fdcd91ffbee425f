"""Every message that a role takes or gives, and the topic it travels on."""

from corrfl_schemas import topics
from corrfl_schemas.blocks import Forecasts, Labels, Readings, RoomForecasts
from corrfl_schemas.control import Clock, OutageOrder, Position, RetireOrder, Roster
from corrfl_schemas.liveness import DeadLetter, Event, Handover, Heartbeat, Sighting
from corrfl_schemas.outlook import Outlooks, OutlookScore
from corrfl_schemas.scores import Brief, ProducerReport, Report, Trace
from corrfl_schemas.sharing import RoomWeights, SharedWeights
from corrfl_schemas.upstream import DailyErrors, FromSite, RebuiltModel, RoomList, RoomUpdate, SiteReport
from corrfl_schemas.weights import WeightsRecord

Control = Roster | Clock | Position | OutageOrder | RetireOrder
SignOfLife = Heartbeat | Handover | Sighting
Score = Report | Brief | Trace | OutlookScore | ProducerReport | SiteReport | DailyErrors
Block = Readings | Labels | Forecasts | RoomForecasts | Outlooks
Sharing = RoomWeights | SharedWeights
Message = (
    Block
    | WeightsRecord
    | Sharing
    | FromSite
    | RebuiltModel
    | Control
    | SignOfLife
    | Score
    | Event
    | DeadLetter
)

_TOPICS = {
    Readings: topics.READINGS,
    Labels: topics.LABELS,
    Forecasts: topics.FORECASTS,
    RoomForecasts: topics.ROOM_FORECASTS,
    Outlooks: topics.OUTLOOK,
    RoomWeights: topics.ROOM_WEIGHTS,
    SharedWeights: topics.SHARED_WEIGHTS,
    RoomList: topics.FROM_SITES,
    RoomUpdate: topics.FROM_SITES,
    RebuiltModel: topics.TO_SITES,
    Event: topics.EVENTS,
    DeadLetter: topics.DEAD_LETTERS,
}


def topic_of(message: Message) -> str:
    if isinstance(message, WeightsRecord):
        return topics.WEIGHTS if message.is_uplink else topics.MODELS
    if isinstance(message, Control):
        return topics.CONTROL
    if isinstance(message, SignOfLife):
        return topics.HEARTBEATS
    return _TOPICS.get(type(message), topics.SCORES)
