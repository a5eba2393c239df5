// A row for the experiments and one for each lane, on one clock.

const MOST_LANES = 6;
const totalSeconds = run.clock[lastStep] || 1;
const playhead = el("div.playhead");

function drawTimeline(select) {
  const spansOf = new Map([["", []], ...run.lanes.map(([id]) => [id, []])]);
  for (const span of run.spans) spansOf.get(span[0]).push(span);
  const rows = [["", "experiments"], ...run.lanes].filter(([id]) => id || spansOf.get(id).length);
  const lane = ([id, title]) => {
    const track = el("div.track", spansOf.get(id).map(bar));
    track.onclick = (click) => select(stepUnder(click, track));
    const name = el("div.lane-name", { title: printable(title) }, id && el("b", id, " "), el("span.muted", title));
    return el("div.lane", name, track);
  };
  const paused = run.events[lastStep].time - run.events[0].time - totalSeconds > 1;
  const axis = el("div.lane", el("div.lane-name.muted", paused && "pauses left out"), el("div.axis", ticks()));
  fill(byId("lanes"), someOf(rows, lane, MOST_LANES), axis, el("div.overlay", playhead));
}

function bar([lane, first, last, kind, label]) {
  const [from, to] = [run.clock[first] / totalSeconds, run.clock[last] / totalSeconds];
  const title = `${printable(label)} (${(run.clock[last] - run.clock[first]).toFixed(1)} s)`;
  const style = { left: percent(from), width: percent(to - from) };
  return el(`div.span.${lane ? "" : "status."}${kind}`, { style, title, step: last }, to - from > 0.02 && label);
}

function stepUnder(click, track) {
  const box = track.getBoundingClientRect();
  return click.target.step ?? lastUpTo(run.clock, (totalSeconds * (click.clientX - box.left)) / box.width);
}

function ticks() {
  const round = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600];
  const apart = round.find((seconds) => totalSeconds / seconds <= 7) ?? 3600 * Math.ceil(totalSeconds / 25200);
  return Array.from({ length: Math.floor((0.95 * totalSeconds) / apart) + 1 }, (_, at) =>
    el("span", { style: { left: percent((at * apart) / totalSeconds) } }, minutes(at * apart)),
  );
}

function movePlayhead(step) {
  playhead.style.transform = `translateX(${percent(run.clock[step] / totalSeconds)})`;
}
