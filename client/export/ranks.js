// Ranks against time, coloured by their share of time in MPI. ranks.h describes the data.

class RankPicture {
  constructor(data) {
    Object.assign(this, data);
    this.height = Math.max(1.5, Math.min(26, 300 / this.rows.length));
    this.canvas = element("canvas", { id: "ranks", ariaLabel: "Ranks over time" });
    explain(this.canvas, (event) => this.describe(event));
  }

  place(seconds) { return this.names + (this.canvas.clientWidth - this.names) * seconds / this.wall; }

  describe({ offsetX, offsetY }) {
    const row = this.rows[Math.floor((offsetY - AXIS) / this.height)];
    if (!row) return "";
    const through = (offsetX - this.names) / (this.canvas.clientWidth - this.names);
    const share = row.percents[Math.floor(through * row.percents.length)];
    return [row.name + (row.host && ` on ${row.host}`), share >= 0 && `${share}% in MPI at ${duration(through * this.wall)}`]
      .filter(Boolean).join("\n");
  }

  draw() {
    this.names = 12 + 7.3 * Math.max(...this.rows.map(({ name }) => name.length));
    const pen = penFor(this.canvas, AXIS + this.height * this.rows.length + 4);
    drawAxis(pen, this);
    const labelled = Math.ceil(14 / this.height);
    this.rows.forEach(({ name, percents }, row) => {
      const top = AXIS + row * this.height;
      const height = this.height - (this.height > 6 ? 2 : 0);
      pen.fillStyle = colour("ink");
      if (row % labelled === 0) pen.fillText(name, 0, top + Math.max(6, height / 2));
      percents.forEach((share, step) => {
        const [left, right] = [step, step + 1].map((edge) => Math.floor(this.place(edge * this.wall / percents.length)));
        for (const [tint, alpha] of share < 0 ? [] : [["work", 1], ["spin", share / 100]]) {
          pen.fillStyle = colour(tint);
          pen.globalAlpha = alpha;
          pen.fillRect(left, top, right - left, height);
        }
        pen.globalAlpha = 1;
      });
    });
  }
}
