// Lays out the data that html.cc wrote. A job's text only ever becomes text nodes.

const STATES = ["work", "spin", "runqueue", "blocked"];
const data = JSON.parse(document.getElementById("data").textContent);
const page = document.querySelector("main");
const painters = [];
let colours = {};

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function colour(name) {
  return colours[name] ??= getComputedStyle(page).getPropertyValue(`--${name}`);
}

function tinted(tag, tint, className = "") {
  const made = element(tag, { className });
  if (/^[a-z]+$/.test(tint)) {
    made.classList.add(tint);
    made.style.backgroundColor = `var(--${tint})`;
  }
  return made;
}

function duration(seconds) {
  if (seconds === 0) return "0 s";
  if (seconds < 0.0995) return `${(seconds * 1e3).toFixed(seconds < 0.00995 ? 1 : 0)} ms`;
  return `${seconds.toFixed(seconds < 9.995 ? 2 : 1)} s`;
}

function percent(part, whole) { return `${whole > 0 ? Math.round(100 * part / whole) : 0}%`; }
function sum(numbers) { return numbers.reduce((a, b) => a + b, 0); }
function clip(text, room) { return text.length <= room ? text : `${text.slice(0, room - 1)}\u2026`; }

function penFor(canvas, height) {
  canvas.style.height = `${height}px`;
  const sharpness = Math.min(devicePixelRatio, 30000 / height);
  canvas.width = canvas.clientWidth * sharpness;
  canvas.height = height * sharpness;
  const pen = canvas.getContext("2d");
  pen.scale(sharpness, sharpness);
  pen.font = '12px ui-monospace, "DejaVu Sans Mono", monospace';
  pen.textBaseline = "middle";
  return pen;
}

function explain(target, describe) {
  const tip = document.getElementById("tip");
  target.onmouseleave = () => { tip.hidden = true; };
  target.onmousemove = (event) => {
    tip.textContent = describe(event);
    tip.hidden = !tip.textContent;
    tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 24))}px`;
    tip.style.top = `${Math.min(event.clientY + 14, innerHeight - tip.offsetHeight - 4)}px`;
  };
}

// What is between backticks is code.
function sentence(text) {
  return element("p", {}, ...text.split(/`([^`]*)`/).map((part, i) => i % 2 ? element("samp", {}, part) : part));
}

function addVerdict() {
  document.title = data.title;
  page.append(element("h1", {}, clip(data.title, 240)),
    element("div", { className: "facts" }, ...data.facts.map((fact) => element("span", {}, fact))));
  if (data.verdict) page.append(element("div", { className: "card plain" }, data.verdict.trim()));
  for (const { id, verdict, evidence, env, change } of data.findings) {
    const card = element("div", { className: "card" }, element("span", { className: "faint" }, id),
      element("b", {}, verdict), sentence(evidence));
    if (env) card.append(element("p", {}, "Try ", element("code", {}, env)));
    if (change) card.append(sentence(change));
    page.append(card);
  }
}

function addLedger(seconds) {
  const bar = element("div", { className: "ledger" });
  const legend = element("div", { className: "legend" });
  STATES.forEach((state, i) => {
    bar.appendChild(tinted("div", state)).style.flexGrow = seconds[i] / sum(seconds);
    legend.append(element("span", {}, tinted("span", state, "swatch"),
      `${state} ${duration(seconds[i])}, ${percent(seconds[i], sum(seconds))}`));
  });
  page.append(bar, legend);
}

function addListing({ title, layout, head, rows }) {
  if (rows.length === 0) return;
  const cells = (tag, texts) => texts.map((text, i) => element(tag, { className: layout[i] }, text));
  const table = element("table", {});
  if (head.length > 0) table.append(element("tr", {}, element("th", {}), ...cells("th", head)));
  for (const row of rows) {
    const bar = tinted("div", row.tint);
    bar.style.width = `${Math.min(100, 100 * row.share)}%`;
    table.append(element("tr", {}, element("td", { className: "bar" }, bar), ...cells("td", row.cells)));
  }
  page.append(element("h2", {}, title), table);
}

function addTimeline({ wall, lanes, more }) {
  const NAMES = 170;
  const AXIS = 18;
  const lane = lanes.length > 8 ? 16 : 34;
  const canvas = element("canvas", { id: "timeline" });
  const place = (seconds) => NAMES + (canvas.clientWidth - NAMES) * seconds / wall;
  page.append(element("h2", {}, "Each thread over time"), element("div", { className: "lanes" }, canvas));
  if (more > 0) page.append(element("p", { className: "faint" }, `and ${more.toLocaleString("en")} that did less`));
  explain(canvas, ({ offsetX, offsetY }) => {
    const { name, phases = [] } = lanes[Math.floor((offsetY - AXIS) / lane)] ?? {};
    const phase = phases.find(([start, end]) => place(start) <= offsetX && offsetX <= place(end) + 1);
    return phase ? `${name}, ${duration(phase[0])} to ${duration(phase[1])}\n` +
      STATES.map((state, i) => `${state} ${percent(phase[2][i], sum(phase[2]))}`).join(", ") : "";
  });
  painters.push(() => {
    const pen = penFor(canvas, AXIS + lane * lanes.length);
    const power = 10 ** Math.floor(Math.log10(wall / 4));
    const step = power * [5, 2, 1].find((times) => power * times <= wall / 3.99);
    pen.fillStyle = colour("faint");
    for (let tick = 0; tick * step < wall * 0.95; tick++) {
      pen.fillRect(place(tick * step), 2, 1, AXIS - 4);
      pen.fillText(duration(tick * step), place(tick * step) + 4, AXIS / 2);
    }
    lanes.forEach(({ name, phases }, row) => {
      pen.fillStyle = colour("ink");
      pen.fillText(clip(name, 22), 0, AXIS + (row + 0.5) * lane);
      for (const [start, end, seconds] of phases) {
        let bottom = AXIS + (row + 1) * lane - 2;
        STATES.forEach((state, i) => {
          const height = (lane - 2) * seconds[i] / sum(seconds);
          const left = Math.floor(place(start));
          pen.fillStyle = colour(state);
          pen.fillRect(left, bottom -= height, Math.max(1, Math.floor(place(end)) - left), height);
        });
      }
    });
  });
}

function addFlame() {
  const graph = new FlameGraph(data.flame, data.compares ? ["A", "B"] : STATES, data.compares);
  const search = element("input", { type: "search", id: "search", placeholder: "Search", ariaLabel: "Search",
    oninput: () => graph.search(search.value) });
  const keys = data.compares
    ? [["grew", "more in B"], ["shrank", "less in B"]].map(([tint, text]) =>
      element("span", {}, tinted("span", tint, "swatch"), text))
    : STATES.map((state, i) => element("label", {},
      element("input", { type: "checkbox", id: `show-${state}`, checked: true, onchange: ({ target }) => {
        graph.shown[i] = target.checked;
        graph.zoom(graph.total(graph.focus) > 0 ? graph.focus : 0);
      } }), tinted("span", state, "swatch"), state));
  page.append(element("h2", {}, "Stacks"),
    element("div", { className: "tools" }, search, ...keys,
      element("button", { id: "reset", onclick: () => graph.zoom(0) }, "Zoom out"),
      element("span", { className: "faint" }, data.compares ? "Width is the time in both runs." : "Click to zoom.")),
    graph.status, element("div", { className: "stacks" }, graph.canvas));
  painters.push(() => graph.draw());
}

function paint() {
  colours = {};
  for (const painter of painters) painter();
}

addVerdict();
if (data.ledger) addLedger(data.ledger);
data.above.forEach(addListing);
if (data.timeline?.lanes.length > 0) addTimeline(data.timeline);
if (data.flame.times.length > 0) addFlame();
data.below.forEach(addListing);
for (const [title, text] of data.texts ?? []) {
  if (text) page.append(element("h2", {}, title), element("pre", {}, text));
}
if (data.notes?.length > 0) page.append(element("h2", {}, "Notes"), ...data.notes.map((note) => element("p", {}, note)));
// Twice, since the first may bring scroll bars that take room from the canvases.
paint();
paint();
addEventListener("resize", paint);
matchMedia("(prefers-color-scheme: dark)").onchange = paint;
