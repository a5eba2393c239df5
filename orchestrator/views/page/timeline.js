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
  const axis = el("div.lane", el("div.lane-name.muted", paused ? "time, pauses left out" : "time"), el("div.axis", ticks()));
  fill(byId("lanes"), someOf(rows, lane, MOST_LANES), axis, el("div.overlay", playhead));
}

function bar([lane, first, last, kind, label]) {
  const [from, to] = [run.clock[first] / totalSeconds, run.clock[last] / totalSeconds];
  const title = `${printable(label)} (${duration(run.clock[last] - run.clock[first])})`;
  const style = { left: percent(from), width: percent(to - from) };
  return el(`div.span.${lane ? "" : "status."}${kind}`, { style, title, step: last }, to - from > 0.02 && label);
}

function stepUnder(click, track) {
  const box = track.getBoundingClientRect();
  return click.target.step ?? stepNearest((totalSeconds * (click.clientX - box.left)) / box.width);
}

function stepNearest(seconds) {
  if (seconds <= 0) return 0;
  const before = lastUpTo(run.clock, seconds + 1e-6);
  const isNearerToNext = run.clock[before + 1] - seconds < seconds - run.clock[before];
  return isNearerToNext ? before + 1 : before;
}

function ticks() {
  const round = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600];
  const most = innerWidth < 640 ? 4 : 8;
  const apart = round.find((seconds) => totalSeconds / seconds <= most) ?? 3600 * Math.ceil(totalSeconds / 3600 / most);
  return Array.from({ length: Math.floor((0.95 * totalSeconds) / apart) + 1 }, (_, at) =>
    el("span", { style: { left: percent((at * apart) / totalSeconds) } }, duration(at * apart)),
  );
}

function movePlayhead(step) {
  playhead.style.left = percent(run.clock[step] / totalSeconds);
}
