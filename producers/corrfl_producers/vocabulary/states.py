"""Words that stand where a number would, in lower case."""

_ON = ["on", "true", "yes", "open", "detected", "occupied", "active", "present", "motion", "trigger"]
_OFF = ["off", "false", "no", "closed", "clear", "unoccupied", "inactive", "absent", "vacant", "idle"]
STATES = dict.fromkeys(_ON, 1.0) | dict.fromkeys(_OFF, 0.0)
ABSENT = {
    "",
    "-",
    "--",
    "na",
    "n/a",
    "#n/a",
    "nan",
    "null",
    "none",
    "\\n",
    "unavailable",
    "unknown",
    "undefined",
}
