"""The outlook in words, for the terminal."""

from corrfl_schemas.outlook import Outlook

_ESTIMATES = {
    "estimated": "estimated from the other sensors",
    "usual": "estimated from the usual week",
    "borrowed": "estimated from other rooms",
}


def in_words(outlook: Outlook) -> str:
    action = "ventilate" if outlook.ventilate else "no need to ventilate"
    if not outlook.ahead or outlook.risk is None:
        return f"Outlook: nothing is known of the CO₂; {action}"
    now, estimate = outlook.ahead[0], _ESTIMATES.get(outlook.basis)
    level = (
        f"about {now.co2:.0f} ppm ({now.low:.0f} to {now.high:.0f}), {estimate}"
        if estimate
        else f"{now.co2:.0f} ppm, measured"
    )
    risk = f"{outlook.risk:.0%} risk of {outlook.threshold:,.0f} within 30 min"
    return f"Outlook: {level}; {risk}; {action}"


def without_sensor(known_to_ppm: float | None) -> str:
    if known_to_ppm is None:
        return "It takes two days of readings to tell how well this room is known without its CO₂ sensor."
    return (
        f"Without its CO₂ sensor this room is known to ±{known_to_ppm:.0f} ppm (an estimate, as rehearsed)."
    )
