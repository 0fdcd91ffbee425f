// Polls the monitor and fills in the page. Names come from users' data, so they are only ever set as text.

import { drawCharts } from "./charts.js";
import { count, eventText, iso, list, namesOf, outageNote, shownOutage, size, story } from "./words.js";

const POLL_MS = 1000;
const RESTORE_PATIENCE_MS = 15000;
const MOST_LINKS = 12;
const STATES = { up: "Reporting", missing: "Silent", waiting: "Waiting" };

const $ = (id) => document.getElementById(id);
const wantedRoom = () => new URLSearchParams(location.search).get("room") ?? "";
const addressOf = (room) => `?${new URLSearchParams({ room })}`;
const element = (tag, properties) => Object.assign(document.createElement(tag), properties);

function say(target, words) {
  if (target.textContent !== words) target.textContent = words;
}

function sayOrHide(target, words) {
  say(target, words);
  target.hidden = !words;
}

/** Making children anew at every poll would close an open menu, and swallow clicks. */
function fill(parent, items, make) {
  const key = JSON.stringify(items);
  if (parent.filledWith !== key) parent.replaceChildren(...items.map(make));
  parent.filledWith = key;
}

async function order(row, room, group) {
  const [button, cut] = [row.querySelector("button"), !row.classList.contains("missing")];
  button.disabled = true;
  sayOrHide($("answer"), "");
  try {
    const body = JSON.stringify({ room, group, cut });
    const response = await fetch("api/outage", { method: "POST", headers: { "Content-Type": "application/json" }, body });
    if (!response.ok) throw new Error(await response.text());
    clearTimeout(row.patience);
    row.patience = setTimeout(() => {
      if (!button.disabled) return;
      button.disabled = false;
      if (!cut) sayOrHide($("answer"), `${group} is still silent. If its producer or worker was stopped, start that again.`);
    }, RESTORE_PATIENCE_MS);
  } catch (error) {
    sayOrHide($("answer"), error.message);
    button.disabled = false;
  }
}

function newRow([room, group]) {
  const row = $("group").content.firstElementChild.cloneNode(true);
  row.querySelector("button").onclick = () => order(row, room, group);
  return row;
}

function showGroup(row, group, room) {
  const [button, missing] = [row.querySelector("button"), group.state === "missing"];
  if (!row.classList.contains(group.state)) button.disabled = false;
  row.className = `group ${group.state}`;
  const rebuilt = group.fallback ? "frozen weights" : `${count(group.rebuilt_models, "rebuilt model")} so far`;
  const parts = {
    h3: group.name,
    ".state": STATES[group.state],
    ".note": `${count(group.nodes.length, "node")}: ${group.channels.join(", ")}`,
    ".uplink": group.state === "up" ? `learned weights, ${size(group.uplink_bytes)}` : "nothing arrives",
    ".downlink": `${missing ? rebuilt : "models"}, ${size(group.downlink_bytes)}`,
    button: `${missing ? "Restore" : "Cut"} ${group.name}`,
  };
  for (const [selector, words] of Object.entries(parts)) say(row.querySelector(selector), words);
  button.hidden = !room.replay || room.replay.finished || group.state === "waiting";
}

function showFlow(room) {
  fill($("groups"), room.groups.map((group) => [room.name, group.name]), newRow);
  room.groups.forEach((group, index) => showGroup($("groups").children[index], group, room));
  const [up, missing] = [namesOf(room, "up"), namesOf(room, "missing")];
  const rebuilding = missing.length && up.length;
  say($("trainer-does"), rebuilding ? `Stands in for ${list(missing)}, using ${list(up)}.` : "Learns how the groups' models move together.");
  say($("device"), `Runs on: ${room.device}`);
  const { forecast_ppm: forecast, co2_ppm: co2, horizon_min: horizon } = room.latest ?? {};
  say($("forecast"), forecast == null ? "None" : `${forecast.toFixed(0)} ppm`);
  say($("measured"), `${forecast == null ? "" : `in ${count(horizon, "minute")}\n`}${co2 == null ? "" : `${co2.toFixed(0)} ppm now`}`);
}

function eventRow(event) {
  const row = element("li", { className: /missing|silent|flapping/.test(event.kind) ? "bad" : "" });
  row.append(element("time", { textContent: iso(event.time) }), eventText(event));
  return row;
}

function showRoom(room) {
  const [headline, detail] = story(room);
  say($("headline"), headline);
  say($("detail"), detail);
  $("story").classList.toggle("trouble", namesOf(room, "missing").length > 0 || room.latest?.labels_up === false);
  $("simulated").hidden = !room.summary.simulated;
  const pace = room.replay ? `Replay at ${room.replay.speed ? `${room.replay.speed}×` : "full speed"}` : "Live";
  say($("clock"), `${pace} · ${iso(room.time)} UTC`);
  showFlow(room);
  const outage = shownOutage(room);
  say($("outage-title"), outage ? `Error during ${outage.group}'s ${outage.end ? "last " : ""}outage` : "Error during an outage");
  say($("outage-note"), outageNote(room, outage));
  $("outage-mae").hidden = !outage;
  say($("bandwidth-note"), `Model weights, as Kafka carries them. Heartbeats add ${size(room.summary.heartbeats.bytes)}.`);
  if (room.events.length) fill($("events"), room.events, eventRow);
  else fill($("events"), ["None yet."], (textContent) => element("li", { textContent }));
  drawCharts(room, outage);
}

function showRooms({ rooms, room }) {
  fill($("rooms"), rooms.map(({ name }) => name), (name) => new Option(name, name));
  if (room && document.activeElement !== $("rooms")) $("rooms").value = room.name;
  const troubled = rooms.filter(({ name, missing }) => missing.length && name !== room.name);
  const links = troubled.slice(0, MOST_LINKS);
  fill($("elsewhere"), [`${count(troubled.length, "other room")} with a silent group:`, ...links], (item) =>
    item.name ? element("a", { href: addressOf(item.name), textContent: `${item.name} (${item.missing.join(", ")})` }) : item,
  );
  $("elsewhere").hidden = !troubled.length;
}

function warnings({ partitions, room, silent_services: silent }) {
  return [
    silent.length && `No recent report from ${list(silent)}, so some of this is out of date. Check those services, and Kafka.`,
    partitions.own < partitions.all && `This monitor has ${partitions.own} of ${partitions.all} partitions. Other monitors show the other rooms.`,
    room && wantedRoom() && wantedRoom() !== room.name && `This monitor has no room ${wantedRoom()}.`,
  ];
}

async function refresh() {
  let status;
  try {
    status = await (await fetch(`api/status${addressOf(wantedRoom())}`, { signal: AbortSignal.timeout(10000) })).json();
  } catch {
    return sayOrHide($("warning"), "The monitor does not answer, so this is out of date. Trying again…");
  }
  sayOrHide($("warning"), warnings(status).filter(Boolean).join(" "));
  $("panels").hidden = $("chooser").hidden = !status.room;
  showRooms(status);
  if (status.room) return showRoom(status.room);
  say($("headline"), "Waiting for the first report…");
  say($("detail"), "Rooms appear here once the trainer has heard of them.");
}

$("rooms").onchange = () => {
  history.replaceState(null, "", addressOf($("rooms").value));
  refresh();
};

for (;;) {
  if (!document.hidden) await refresh().catch(reportError);
  await new Promise((resume) => setTimeout(resume, POLL_MS));
}
