"""A worker loses its checkpoint after its first readings have expired, and so counts from 1 again."""

from corrfl_schemas import topics
from testbed.live_building import Building
from testbed.rooms import START


def run_with_heartbeats_ahead(building, minutes):
    """On Kafka, a heartbeat is often read before the transaction that it follows shows as committed."""
    world = building.world
    for _ in range(minutes):
        building.send_what_is_due()
        counts = {topic: len(world.topics[topic]) for topic in (topics.FORECASTS, topics.WEIGHTS)}
        world.processes["worker"].turn()
        held = {topic: world.topics[topic][count:] for topic, count in counts.items()}
        for topic, count in counts.items():
            del world.topics[topic][count:]
        world.processes["combiner"].turn()
        world.processes["trainer"].turn()
        for topic, records in held.items():
            world.topics[topic] += records
        for seconds in (20, 20, 20):
            world.wait(seconds)
        building.minute += 1


def test_the_room_forecast_and_the_averages_go_on():
    building = Building(outlook=False).run(40)
    world, worker = building.world, building.world.processes["worker"]
    last_seq = world.messages(topics.FORECASTS)[-1].seq
    worker.journal = []
    worker.restart()
    for topic in (topics.READINGS, topics.LABELS):
        worker.offsets[topic] = len(world.topics[topic])
    run_with_heartbeats_ahead(building, 30)
    assert world.messages(topics.FORECASTS)[-1].seq < last_seq
    assert building.forecast_minutes() == list(range(70))
    averaged = {model.time - START for model in world.messages(topics.MODELS) if model.packed.count}
    assert 64 in averaged
    assert building.events() == [] and world.reasons() == []


def test_weights_are_accepted_after_part_of_the_history_is_read_again():
    building = Building(outlook=False).run(20)
    world, worker = building.world, building.world.processes["worker"]
    expired = {topic: len(world.topics[topic]) for topic in (topics.READINGS, topics.LABELS)}
    building.run(60)
    worker.journal = []
    worker.restart()
    worker.offsets |= expired
    building.run(40)
    assert world.reasons() == []
    for name, group in building.room("worker").groups.items():
        for node, link in group.exchange.uplinks.items():
            received = building.room("trainer").groups[name].nodes[node]
            assert received.accepted_time > START + 100 and (received.accepted == link.base).all()
