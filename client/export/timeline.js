// Each thread's states over time. timeline.h describes the data.

const AXIS = 18;
const NARROW = 600;

// A chart has a canvas, the width of its names, the wall time, and the place of each time.
function drawAxis(pen, chart) {
  const least = chart.wall / Math.max(1, Math.min(8, (chart.canvas.clientWidth - chart.names) / 80));
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * [1, 2, 5, 10].find((times) => power * times >= least);
  pen.fillStyle = colour("faint");
  for (let tick = 0; chart.place(tick * step) + 60 < chart.canvas.clientWidth; tick++) {
    pen.fillRect(chart.place(tick * step), 2, 1, AXIS - 4);
    pen.fillText(duration(tick * step), chart.place(tick * step) + 4, AXIS / 2);
  }
}

class Timeline {
  // `onChoice` gets the lane that was clicked, or null if it was chosen already.
  constructor(data, onChoice) {
    Object.assign(this, data, { chosen: null });
    this.canvas = element("canvas", { id: "timeline", tabIndex: 0, ariaLabel: "Threads over time" });
    const choose = (lane) => {
      if (!lane) return;
      this.chosen = lane === this.chosen ? null : lane;
      lane.open = lane === this.chosen;
      this.draw();
      onChoice(this.chosen);
    };
    this.canvas.onclick = (event) => choose(this.laneAt(event));
    this.canvas.onkeydown = (event) => {
      const by = { ArrowDown: 1, ArrowUp: -1 }[event.key];
      if (!by) return;
      event.preventDefault();
      choose(this.listed[this.listed.indexOf(this.chosen) + by] ?? this.chosen);
    };
    explain(this.canvas, (event) => this.describe(event));
  }

  place(seconds) { return this.names + (this.canvas.clientWidth - this.names) * seconds / this.wall; }

  laneAt({ offsetY }) { return this.listed[Math.floor((offsetY - AXIS) / this.height)]; }

  describe(event) {
    const { name, command, phases = [] } = this.laneAt(event) ?? {};
    const phase = phases.find(([start, end]) => this.place(start) <= event.offsetX && event.offsetX <= this.place(end) + 1);
    const [start, end, seconds, , remark] = phase ?? [];
    return [phase ? `${name}, ${duration(start)} to ${duration(end)}` : name, command && clip(command, 200), remark,
      phase && STATES.map((state, i) => `${state} ${percent(seconds[i], sum(seconds))}`).join(", ")].filter(Boolean).join("\n");
  }

  // On a narrow screen, a lane's name stands above it.
  draw() {
    this.listed = this.lanes.flatMap((lane) => lane.open && lane.members ? [lane, ...lane.members] : [lane]);
    const narrow = this.canvas.clientWidth < NARROW;
    const bar = this.listed.length > 8 || narrow ? 16 : 34;
    this.names = narrow ? 0 : 240;
    this.height = bar + (narrow ? 16 : 0);
    const pen = penFor(this.canvas, AXIS + this.height * this.listed.length);
    const room = Math.floor((narrow ? this.canvas.clientWidth : this.names - 6) / pen.measureText("m").width);
    const path = this.lanes.find((lane) => lane.isPath)?.phases ?? [];
    drawAxis(pen, this);
    this.listed.forEach((lane, row) => {
      const top = AXIS + row * this.height;
      const mark = lane.members ? (lane.open ? "\u2212 " : "+ ") : this.lanes.includes(lane) ? "" : "  ";
      pen.fillStyle = colour("rule");
      if (lane === this.chosen) pen.fillRect(0, top, this.canvas.clientWidth, this.height);
      pen.fillStyle = colour("ink");
      pen.fillText(clip(mark + lane.name, room), 0, top + (narrow ? 8 : bar / 2));
      const paint = (start, end, tint, bottom, height) => {
        const left = Math.floor(this.place(start));
        pen.fillStyle = colour(tint);
        pen.fillRect(left, bottom - height, Math.max(1, Math.floor(this.place(end)) - left), height);
      };
      for (const [start, end, seconds] of lane.phases) {
        let bottom = top + this.height - 2;
        STATES.forEach((state, i) => {
          const height = (bar - 2) * seconds[i] / sum(seconds);
          paint(start, end, state, bottom, height);
          bottom -= height;
        });
      }
      for (const [start, end, , thread] of path) {
        if (lane.threads?.includes(thread)) paint(start, end, "ink", top + this.height - 2, 3);
      }
    });
  }
}
