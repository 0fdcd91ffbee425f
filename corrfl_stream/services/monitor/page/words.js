// What the page says. Everything here is plain text.

export const iso = (minute) => new Date(minute * 60000).toISOString().slice(0, 16).replace("T", " ");
export const list = (names) => new Intl.ListFormat("en").format(names);
export const count = (number, thing) => `${number.toLocaleString("en")} ${thing}${number === 1 ? "" : "s"}`;
export const size = (bytes) => (bytes < 1e6 ? `${(bytes / 1e3).toFixed(1)} kB` : `${(bytes / 1e6).toFixed(2)} MB`);

export const MODELS = {
  published: "Rebuilt, as sent",
  frozen: "Frozen, no rebuild",
  last_value: "Last CO₂ reading",
  connected: "Had it stayed up",
  corrfl: "CorrFL alone",
  peers: "Other groups' mean",
};

const EVENTS = {
  group_joined: "joined",
  group_missing: "went silent",
  group_back: "is reporting again",
  group_flapping: "keeps coming and going",
  room_silent: "Every group went silent",
  room_back: "The room is reporting again",
  room_flapping: "The room keeps coming and going",
  labels_missing: "CO₂ labels stopped",
  labels_back: "CO₂ labels are back",
  labels_flapping: "CO₂ labels keep coming and going",
  single_group: "Only one group",
  replay_finished: "The replay finished",
};

export const eventText = ({ kind, group, detail }) =>
  `${[group, EVENTS[kind] ?? kind].filter(Boolean).join(" ")}. ${detail}`;

export const namesOf = (room, state) => room.groups.filter((g) => g.state === state).map((g) => g.name);

/** The outage to show: the newest of those going on, or else the newest. */
export function shownOutage(room) {
  const outages = room.summary.outages.filter((outage) => "frozen" in outage.mae);
  const missing = namesOf(room, "missing");
  return missing.length ? outages.findLast((o) => missing.includes(o.group) && (!o.end || room.replay?.finished)) : outages.at(-1);
}

function verdict({ group, end, mae, improvement_pct: gain }) {
  const against = Math.abs(gain ?? 0) < 0.05 ? "the same as" : `${Math.abs(gain).toFixed(1)}% ${gain > 0 ? "less" : "more"} than`;
  return (
    `${end ? "In its last outage" : "So far"}, ${group}'s mean error ${end ? "was" : "is"} ${mae.published.toFixed(2)} ppm with the models sent to it: ` +
    `${against} with its frozen model (${mae.frozen.toFixed(2)}). Repeating the last reading gives ${mae.last_value?.toFixed(2)}.`
  );
}

function aboutMissing(room, up) {
  const missing = room.groups.filter((group) => group.state === "missing");
  const held = missing.find((group) => group.fallback);
  const [name, one] = [list(missing.map((group) => group.name)), missing.length === 1];
  const why = `No readings arrive from ${name}, so ${one ? "its model" : "their models"} would stop learning.`;
  if (held) {
    return [`${name} ${one ? "is" : "are"} silent`, `${why} For now ${held.name} is sent its own frozen weights, because ${held.fallback}.`];
  }
  return [
    `${name} ${one ? "is" : "are"} silent, and ${one ? "its model is" : "their models are"} being rebuilt from ${list(up)}`,
    `${why} The trainer works out what ${one ? "it" : "they"} would have learned, and sends that down.`,
  ];
}

/** The headline, and the sentences under it. */
export function story(room) {
  const [up, missing, waiting] = ["up", "missing", "waiting"].map((state) => namesOf(room, state));
  const outage = shownOutage(room);
  const scored = outage ? verdict(outage) : "";
  if (room.replay?.finished) return ["The replay has finished", scored];
  if (missing.length && !up.length) {
    return ["Every group is silent", "There is no group to rebuild from. Nodes keep their last models."];
  }
  if (room.latest && !room.latest.labels_up) {
    return ["CO₂ labels have stopped", "No node can learn or forecast without them. All keep their last models."];
  }
  if (missing.length) {
    const [headline, detail] = aboutMissing(room, up);
    return [headline, `${detail} ${scored}`];
  }
  if (waiting.length) return [`Waiting for the first readings of ${list(waiting)}`, ""];
  const next = room.replay && up.length > 1 ? "Cut a group to watch the trainer rebuild its model from the others." : "";
  return ["Every group is reporting", `Each sensor node learns to forecast the room's CO₂. ${scored || room.summary.notes[0] || next}`];
}

export function outageNote(room, outage) {
  if (outage) {
    const cost = outage.mb_per_point ? ` Each percent gained cost ${size(outage.mb_per_point * 1e6)} of the room's traffic.` : "";
    return `Mean absolute error of the same ${count(outage.forecasts, "forecast")} under each model. Shorter is better.${cost}`;
  }
  if (!room.replay) return "Nobody can score a silent node in a real building: its readings do not arrive. Only a replay has a referee that knows them.";
  return "Nothing to score yet. While a group is silent, the referee scores what its nodes would have forecast.";
}
