// The charts, drawn by Plotly.

import { MODELS, iso } from "./words.js";

const [INK, GREY, BLUE, PURPLE, ORANGE, RED, GREEN] = ["#1c2430", "#aab3bf", "#1f6fd0", "#6d3fc9", "#e08a1e", "#c22f2f", "#16794c"];

// Plotly reads tags in its labels.
const text = (name) => name.replace(/[&<>]/g, (character) => `&#${character.charCodeAt(0)};`);

function draw(id, room, traces, { xaxis, yaxis, ...rest }) {
  const axis = { automargin: true, gridcolor: "#edf0f4", zeroline: false, fixedrange: true };
  const layout = {
    margin: { l: 8, r: 8, t: 8, b: 8 },
    font: { family: "system-ui, sans-serif", color: INK },
    legend: { orientation: "h", x: 0, y: 1.02, yanchor: "bottom", traceorder: "normal" },
    xaxis: { ...axis, ...xaxis },
    yaxis: { ...axis, ...yaxis },
    uirevision: room.name,
    ...rest,
  };
  Plotly.react(id, traces, layout, { displayModeBar: false, responsive: true });
}

function line(name, points, style, { shift = 0, scale = 1 } = {}) {
  const x = points.map(([minute]) => iso(minute + shift));
  const y = points.map(([, value]) => (value === null ? null : value * scale));
  return { name: text(name), x, y, mode: "lines", line: { width: 1.5, ...style }, yhoverformat: ".0f" };
}

/** A time axis over these points, with the outages shaded. */
function timeline(room, points, title) {
  const start = points[0]?.[0] ?? room.time - 60;
  const shapes = room.spans
    .filter((span) => (span.end ?? room.time) > start)
    .map((span) => ({
      type: "rect", layer: "below", yref: "paper", y0: 0, y1: 1,
      x0: iso(Math.max(span.start, start)), x1: iso(span.end ?? room.time),
      fillcolor: "#c22f2f14", line: { width: 0 },
      label: { text: text(`${span.group} silent`), textposition: "top left", font: { color: RED } },
    }));
  const xaxis = { type: "date", range: [iso(start), iso(room.time + (room.latest?.horizon_min ?? 0))] };
  return { shapes, xaxis, yaxis: { title: { text: title } }, hovermode: "x unified" };
}

function drawCo2(room) {
  const { co2 = [], room: combined = [] } = room.trails;
  const [start, horizon] = [co2[0]?.[0] ?? 0, room.latest?.horizon_min ?? 0];
  // In a fast replay, services report on different minutes. A line between them would show a miss that is none.
  const sampled = co2.length > 1 && (co2.at(-1)[0] - start) / co2.length > 5;
  const forecast = (name, points, style, marker) => ({
    // A report tells of the minute before its time.
    ...line(name, points, style, { shift: horizon - 1 }),
    ...(sampled && { mode: "markers", marker: { color: style.color, size: 4, ...marker } }),
  });
  const [traces, measured] = [[forecast("Room forecast", combined, { color: BLUE })], [...co2]];
  for (const { name } of room.groups) {
    const [frozen, published, last] = ["frozen", "published", "last_value"].map((model) => room.trails[`${name}/${model}`] ?? []);
    if (published.at(-1)?.[0] > start) {
      traces.push(forecast(`${name} frozen`, frozen, { color: ORANGE, dash: "dot" }, { symbol: "circle-open", size: 7 }));
      traces.push(forecast(`${name} rebuilt`, published, { color: PURPLE }));
      if (sampled) measured.push(...last.filter(([minute, ppm]) => ppm !== null && minute >= start));
    }
  }
  measured.sort(([a], [b]) => a - b);
  const truth = line(room.summary.simulated ? "CO₂ (simulated)" : "CO₂", measured, { color: GREY, width: 3 }, { shift: -1 });
  draw("co2", room, [truth, ...traces], timeline(room, co2, "ppm"));
}

function bars(name, labels, values, color) {
  return {
    name, type: "bar", orientation: "h", y: labels.map(text), x: values, marker: { color },
    texttemplate: "%{x:.2f}", textposition: "outside", cliponaxis: false, hoverinfo: "skip",
  };
}

function barAxes(values) {
  return {
    xaxis: { ticksuffix: " ppm", showticksuffix: "last", nticks: 5, tickangle: 0, range: [0, 1.2 * Math.max(1, ...values)] },
    yaxis: { type: "category", autorange: "reversed", ticksuffix: " " },
  };
}

function drawOutage(room, { mae }) {
  const models = [...new Set([...Object.keys(MODELS), ...Object.keys(mae)])].filter((model) => model in mae);
  const labels = models.map((model) => MODELS[model] ?? model);
  const colors = models.map((model) => ({ published: PURPLE, frozen: ORANGE, last_value: GREY })[model] ?? "#cdd8e6");
  const values = models.map((model) => mae[model]);
  draw("outage-mae", room, [bars("", labels, values, colors)], barAxes(values));
}

function drawLive(room) {
  const scores = [["Room forecast", room.summary.room_forecast], ...Object.entries(room.summary.live)].filter(([, s]) => s?.forecasts);
  const names = scores.map(([name]) => name);
  const [model, last] = ["mae", "last_value"].map((key) => scores.map(([, score]) => score[key]));
  const traces = [bars("Forecast", names, model, BLUE), bars(MODELS.last_value, names, last, GREY)];
  draw("live-mae", room, traces, barAxes([...model, ...last]));
}

function drawBandwidth(room) {
  const { uplink = [], downlink = [] } = room.trails;
  const traces = [
    line("Up, from the nodes", uplink, { color: GREEN, width: 2 }, { scale: 1e-3 }),
    line("Down, to the nodes", downlink, { color: PURPLE, width: 2 }, { scale: 1e-3 }),
  ];
  draw("bandwidth", room, traces, timeline(room, uplink, "kB so far"));
}

export function drawCharts(room, outage) {
  drawCo2(room);
  if (outage) drawOutage(room, outage);
  drawLive(room);
  drawBandwidth(room);
}
