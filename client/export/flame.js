// The flame graph, on a canvas: a page of elements would be too slow for 50,000 stacks.
// flame.h describes its data.

const ROW = 19;

class FlameGraph {
  // `columns` names the kinds of time. With `compares` they are two runs, and colour is the change.
  constructor(data, columns, compares) {
    Object.assign(this, data, { columns, compares, focus: 0, matches: null, boxes: [] });
    const count = this.parents.length;
    this.shown = columns.map(() => true);
    this.sums = columns.map(() => new Float64Array(count));
    for (let i = 0; i < this.times.length; i += 3) {
      this.sums[this.times[i + 1]][this.times[i]] += this.times[i + 2] / 1e6;
    }
    this.firstChild = new Int32Array(count);
    this.nextSibling = new Int32Array(count);
    for (let node = count - 1; node > 0; node--) {
      const parent = this.parents[node];
      for (const sum of this.sums) sum[parent] += sum[node];
      this.nextSibling[node] = this.firstChild[parent];
      this.firstChild[parent] = node;
    }
    this.canvas = element("canvas", { id: "flame" });
    this.status = element("div", { className: "place faint", id: "flame-status" });
    this.canvas.onclick = (event) => this.zoom(this.nodeAt(event) ?? this.focus);
    explain(this.canvas, (event) => this.describe(this.nodeAt(event)));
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
    return `${this.name(node)}\n${parts.filter((_, i) => this.compares || this.sums[i][node] > 0).join(", ")}`;
  }

  zoom(node) {
    this.focus = node;
    this.draw();
  }

  search(text) {
    const wanted = text.toLowerCase();
    this.matches = text ? this.labels.map((label) => label.toLowerCase().includes(wanted)) : null;
    this.draw();
  }

  // Under the focus. A match inside another is counted once.
  matchedTime() {
    let seconds = 0;
    for (const pending = [this.focus]; pending.length > 0;) {
      const node = pending.pop();
      if (node > 0 && this.matches[this.nodeLabels[node]]) {
        seconds += this.total(node);
      } else {
        for (let child = this.firstChild[node]; child; child = this.nextSibling[child]) pending.push(child);
      }
    }
    return seconds;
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
    if (node > 0 && this.matches?.[this.nodeLabels[node]]) return paint("found", x, inner);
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
      pen.globalAlpha = box.outside ? 0.45 : 1;
      this.fill(pen, box);
      const room = Math.floor((box.width - 7) / letter);
      if (room < 3) continue;
      pen.globalAlpha = 1;
      pen.fillStyle = "#10151c";
      pen.fillText(clip(this.name(box.node), room), box.x + 3, box.row * ROW + ROW / 2);
    }
    const total = this.total(this.focus);
    const found = this.matches ? this.matchedTime() : 0;
    this.status.textContent = (this.matches ? `${duration(found)} (${percent(found, total)}) matches, of ` : "") +
      `${duration(total)} in ${this.name(this.focus)}`;
  }
}
