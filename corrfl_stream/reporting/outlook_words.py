"""The outlook in words, for the terminal."""

from corrfl_schemas.outlook import Outlook

_ESTIMATES = {
    "estimated": "estimated from the other sensors",
    "usual": "estimated from the usual week",
    "borrowed": "estimated from other rooms",
}


def in_words(outlook: Outlook) -> str:
    action = "ventilate" if outlook.ventilate else "no need to ventilate"
    if not outlook.ahead:
        return f"Outlook: nothing is known of the CO₂; {action}"
    now, estimate = outlook.ahead[0], _ESTIMATES.get(outlook.basis)
    level = (
        f"about {now.co2:.0f} ppm ({now.low:.0f} to {now.high:.0f}), {estimate}"
        if estimate
        else f"{now.co2:.0f} ppm, measured"
    )
    chance = "unknown" if outlook.risk is None else f"{outlook.risk:.0%}"
    return f"Outlook: {level}; {chance} risk of {outlook.threshold:,.0f} within 30 min; {action}"


def never_measured(basis: str, teachers: int) -> str:
    if basis == "borrowed":
        rooms = "one other room" if teachers == 1 else f"{teachers} other rooms"
        return f"No CO₂ readings. Its outlook is an estimate, borrowed from {rooms}."
    why = "none of its sensors that they know was reporting" if teachers else "none had any to give"
    return f"No CO₂ readings, and at the end no estimate from other rooms: {why}."


def without_sensor(known_to_ppm: float | None) -> str:
    if known_to_ppm is None:
        return "It takes two days of readings to tell how well this room is known without its CO₂ sensor."
    return (
        f"Without its CO₂ sensor this room is known to ±{known_to_ppm:.0f} ppm (an estimate, as rehearsed)."
    )
