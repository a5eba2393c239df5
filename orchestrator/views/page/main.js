// The current step, and everything that moves it: scrubber, clicks, keys and links.

const SETTLED_MS = 150;
let current = lastStep;
let frame = 0;
let moving = 0; // a timer, set while one move follows hard on another

function select(step) {
  current = Math.max(0, Math.min(lastStep, step));
  byId("scrubber").value = current;
  frame ||= requestAnimationFrame(show); // a drag fires more often than the screen is drawn
}

function show() {
  frame = 0;
  byId("detail").scrollTop = 0;
  revealRow(current);
  drawRows(current);
  movePlayhead(current);
  showDetail(current, !moving);
  showBoard(current);
  fill(byId("position"), `#${run.events[current].seq} · ${timeOf(current)}`);
  const hurried = Boolean(moving);
  clearTimeout(moving);
  moving = setTimeout(() => {
    moving = 0;
    if (hurried) showDetail(current, true);
  }, SETTLED_MS);
}

function followLink() {
  const step = stepOf.get(Number(location.hash.match(/^#step-(\d+)$/)?.[1]));
  if (step !== undefined) {
    select(step);
    byId("timeline").scrollIntoView();
    const pane = byId("detail").parentNode;
    if (pane.getBoundingClientRect().top > innerHeight - 120) pane.scrollIntoView(); // the panes are stacked
  }
  const change = location.hash.startsWith("#change-") && byId(location.hash.slice(1));
  if (change) {
    change.open = true;
    change.scrollIntoView();
  }
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const search = byId("search");
  const keys =
    event.target === search
      ? {
          Enter: () => select(event.shiftKey ? previousListed(current) : nextMatch()),
          Escape: () => search.blur(),
        }
      : {
          j: () => select(nextListed(current)),
          k: () => select(previousListed(current)),
          "/": () => search.select(),
        };
  if (!Object.hasOwn(keys, event.key)) return;
  event.preventDefault();
  if (event.key === "/") search.focus();
  keys[event.key]();
  if (byId("detail").getBoundingClientRect().top > innerHeight) byId("timeline").scrollIntoView();
}

const nextMatch = () => (nextListed(current) === current ? (listed[0] ?? current) : nextListed(current));

function switchTheme() {
  const root = document.documentElement;
  const now = root.style.colorScheme || (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  root.style.colorScheme = now === "dark" ? "light" : "dark";
}

document.body.classList.add("live");
document.querySelectorAll("figure.code").forEach(finishCode);
drawTimeline(select);
drawMeasurements();
drawChanges();
listSteps();

byId("scrubber").max = lastStep;
byId("scrubber").oninput = (event) => select(event.target.valueAsNumber);
byId("steps").onscroll = onresize = () => drawRows(current);
byId("rows").onclick = (event) => select(event.target.closest(".row")?.step ?? current);
byId("search").oninput = byId("everything").onchange = () => {
  listSteps();
  select(current);
};
byId("theme").onclick = switchTheme;
addEventListener("keydown", onKey);
addEventListener("hashchange", followLink);
addEventListener("click", (event) => {
  if (event.target.closest("a")?.hash === location.hash) followLink(); // the same link again changes no hash
});

select(lastStep);
followLink();
