// The flame graph, on a canvas: a page of elements would be too slow for 50,000 stacks.
// flame.h describes its data.

const ROW = 19;

class FlameGraph {
  // `columns` names the kinds of time. With `compares` they are two runs, and colour is the change.
  constructor(data, columns, compares) {
    Object.assign(this, data, { columns, compares, focus: 0, cursor: null, matches: null, boxes: [] });
    const count = this.parents.length;
    this.shown = columns.map(() => true);
    this.firstChild = new Int32Array(count);
    this.nextSibling = new Int32Array(count);
    for (let node = count - 1; node > 0; node--) {
      this.nextSibling[node] = this.firstChild[this.parents[node]];
      this.firstChild[this.parents[node]] = node;
    }
    this.canvas = element("canvas", { id: "flame", tabIndex: 0, ariaLabel: "Flame graph" });
    this.status = element("div", { className: "place faint", id: "flame-status", ariaLive: "polite" });
    this.canvas.onclick = (event) => this.zoom(this.nodeAt(event) ?? this.focus);
    this.canvas.onkeydown = (event) => this.press(event);
    explain(this.canvas, (event) => this.describe(this.nodeAt(event)));
    addEventListener("popstate", ({ state }) => this.show(state?.focus ?? 0));
  }

  // Adds up one view's times. If a lane is given, only its threads count. Otherwise launchers and
  // dormant threads count only on the path.
  select(view, lane = null) {
    Object.assign(this, { view, lane });
    const threads = new Set(lane ? lane.threads : view === "path" ? [] : this.standBy);
    const times = this.views[view];
    this.sums = this.columns.map(() => new Float64Array(this.parents.length));
    for (let i = 0; i < times.length; i += 4) {
      if (threads.has(times[i + 2]) === Boolean(lane)) this.sums[times[i + 1]][times[i]] += times[i + 3] / 1e6;
    }
    for (let node = this.parents.length - 1; node > 0; node--) {
      for (const sum of this.sums) sum[this.parents[node]] += sum[node];
    }
    this.show(this.focus);
  }

  name(node) { return this.labels[this.nodeLabels[node]]; }

  total(node) {
    let total = 0;
    for (let i = 0; i < this.sums.length; i++) if (this.shown[i]) total += this.sums[i][node];
    return total;
  }

  nodeAt({ offsetX, offsetY }) {
    const row = Math.floor(offsetY / ROW);
    return this.boxes.find((box) => box.row === row && offsetX >= box.x && offsetX < box.x + box.width)?.node;
  }

  describe(node) {
    if (node === undefined) return "";
    const parts = this.columns.map((column, i) => `${column} ${duration(this.sums[i][node])}`);
    return `${this.name(node)}\n${parts.filter((_, i) => this.compares || (this.shown[i] && this.sums[i][node] > 0)).join(", ")}`;
  }

  show(node) {
    this.focus = this.total(node) > 0 ? node : 0;
    if (this.cursor !== null) this.cursor = this.focus;
    this.draw();
  }

  // Each zoom is an entry in the browser's history.
  zoom(node) {
    if (node !== this.focus) history.pushState({ focus: node }, "");
    this.show(node);
  }

  press(event) {
    const here = this.boxes.find((box) => box.node === this.cursor) ?? this.boxes.find((box) => box.node === this.focus);
    const row = this.boxes.filter((box) => box.row === here.row).sort((a, b) => a.x - b.x);
    const move = (box) => { this.cursor = (box ?? here).node; this.draw(); };
    const action = {
      ArrowUp: () => move(this.boxes.find((box) => box.node === this.parents[here.node])),
      ArrowDown: () => move(this.boxes.find((box) => box.row === here.row + 1 && box.x === here.x)),
      ArrowLeft: () => move(row[row.indexOf(here) - 1]),
      ArrowRight: () => move(row[row.indexOf(here) + 1]),
      Enter: () => this.zoom(here.node),
      Backspace: () => history.state && history.back(),
      Escape: () => this.zoom(0),
      n: () => this.step(1),
      N: () => this.step(-1),
    }[event.key];
    if (!action || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    action();
  }

  search(text) {
    const wanted = text.toLowerCase();
    this.matches = text ? this.labels.map((label) => label.toLowerCase().includes(wanted)) : null;
    this.draw();
  }

  isMatch(node) { return node > 0 && Boolean(this.matches?.[this.nodeLabels[node]]); }

  // The outermost matches under a node. Under a match, everything matches.
  matchesUnder(top) {
    for (let node = top; node > 0; node = this.parents[node]) if (this.isMatch(node)) return [top];
    const found = [];
    for (const pending = [top]; pending.length > 0;) {
      const node = pending.pop();
      if (this.isMatch(node)) {
        if (this.total(node) > 0) found.push(node);
      } else {
        for (let child = this.firstChild[node]; child; child = this.nextSibling[child]) pending.push(child);
      }
    }
    return found;
  }

  // Zooms to the next match, or the one before. The largest is the first.
  step(by) {
    const found = this.matchesUnder(0).sort((a, b) => this.total(b) - this.total(a));
    const at = found.indexOf(this.focus);
    if (found.length > 0) this.zoom(found[at < 0 ? 0 : (at + by + found.length) % found.length]);
  }

  summary() {
    const found = this.matches ? this.matchesUnder(this.focus) : [];
    const tell = (secondsOf) => {
      const [matched, all] = [sum(found.map(secondsOf)), secondsOf(this.focus)];
      return (this.matches ? `${duration(matched)} (${percent(matched, all)}) matches, of ` : "") + duration(all);
    };
    const amounts = this.compares
      ? this.columns.map((run, i) => `${run}: ${tell((node) => this.sums[i][node])}`).join("; ")
      : tell((node) => this.total(node));
    const pointed = this.cursor === null || this.cursor === this.focus ? "" : `. At ${this.describe(this.cursor).replace("\n", ": ")}`;
    return `${amounts} in ${this.name(this.focus)}${this.lane ? `, only ${this.lane.name}` : ""}${pointed}`;
  }

  layOut(width) {
    const callers = [];
    for (let node = this.focus; node > 0;) callers.unshift(node = this.parents[node]);
    this.boxes = callers.map((node, row) => ({ node, row, x: 0, width, outside: true }));
    const scale = width / this.total(this.focus);
    for (const pending = [{ node: this.focus, row: callers.length, x: 0, width }]; pending.length > 0;) {
      const box = pending.pop();
      this.boxes.push(box);
      const children = [];
      for (let node = this.firstChild[box.node]; node; node = this.nextSibling[node]) {
        const wide = this.total(node) * scale;
        if (wide >= 1.5) children.push({ node, row: box.row + 1, width: wide });
      }
      let x = box.x;
      for (const child of children.sort((a, b) => b.width - a.width)) {
        pending.push(Object.assign(child, { x }));
        x += child.width;
      }
    }
  }

  fill(pen, { node, row, x, width }) {
    const paint = (tint, from, wide) => {
      pen.fillStyle = colour(tint);
      pen.fillRect(from, row * ROW, wide, ROW - 1);
    };
    const inner = Math.max(width - 1, 0.5);
    if (this.isMatch(node)) return paint("found", x, inner);
    if (this.compares) {
      const change = (this.sums[1][node] - this.sums[0][node]) / this.total(node);
      paint("same", x, inner);
      return paint(change > 0 ? "grew" : "shrank", x, inner * Math.abs(change));
    }
    this.columns.forEach((state, i) => {
      const wide = this.shown[i] ? inner * this.sums[i][node] / this.total(node) : 0;
      if (wide > 0) paint(state, x, wide);
      x += wide;
    });
  }

  draw() {
    this.layOut(this.canvas.clientWidth);
    const pen = penFor(this.canvas, ROW * (1 + this.boxes.reduce((most, box) => Math.max(most, box.row), 0)));
    const letter = pen.measureText("m").width;
    for (const box of this.boxes) {
      pen.globalAlpha = box.outside ? 0.3 : 1;
      this.fill(pen, box);
      pen.globalAlpha = 1;
      pen.strokeStyle = colour("ink");
      pen.lineWidth = 2;
      if (box.node === this.cursor) pen.strokeRect(box.x + 1, box.row * ROW + 1, box.width - 3, ROW - 3);
      const room = Math.floor((box.width - 7) / letter);
      if (room < 3) continue;
      pen.fillStyle = box.outside ? colour("ink") : "#10151c";
      pen.fillText(clip(this.name(box.node), room), box.x + 3, box.row * ROW + ROW / 2);
    }
    this.status.textContent = this.summary();
  }
}
