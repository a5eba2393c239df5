// The current step, and everything that moves it: scrubber, clicks, keys and links.

const SETTLED_MS = 150;
let current = lastStep;
let frame = 0;
let moving = 0; // a timer, set while one move follows hard on another
let addressIsBehind = false;

function select(step) {
  addressIsBehind = true;
  moveTo(step);
}

function moveTo(step) {
  current = Math.max(0, Math.min(lastStep, step));
  byId("scrubber").value = run.clock[current];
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
  byId("scrubber").ariaValueText = byId("position").textContent;
  byId("previous").disabled = previousListed(current) === current;
  byId("next").disabled = nextListed(current) === current;
  if (!moving) updateAddress();
  const hurried = Boolean(moving);
  clearTimeout(moving);
  moving = setTimeout(() => {
    moving = 0;
    if (hurried) showDetail(current, true);
    updateAddress();
  }, SETTLED_MS);
}

// Not at every frame of a drag: browsers limit how often the address may change.
function updateAddress() {
  if (!addressIsBehind) return;
  addressIsBehind = false;
  try {
    history.replaceState(null, "", `#step-${run.events[current].seq}`);
  } catch {
    // A sandboxed frame has no address of its own.
  }
}

function followLink() {
  addressIsBehind = false;
  const step = stepOf.get(Number(location.hash.match(/^#step-(\d+)$/)?.[1]));
  if (step !== undefined) {
    moveTo(step);
    byId("timeline").scrollIntoView();
    const pane = byId("detail").parentNode;
    if (pane.getBoundingClientRect().top > innerHeight - 120) pane.scrollIntoView(); // the panes are stacked
  }
  const change = location.hash.startsWith("#change-") && byId(location.hash.slice(1));
  if (change) {
    openChange(change);
    change.scrollIntoView();
  }
}

// The scrubber measures time, and its arrow keys still go from one step to the next.
function onScrubberKey(event) {
  const by = { ArrowRight: 1, ArrowUp: 1, ArrowLeft: -1, ArrowDown: -1 }[event.key];
  if (!by || event.altKey || event.metaKey) return;
  event.preventDefault();
  select(current + by);
}

function onSearch() {
  listSteps();
  if (query() && listed.length && !listed.includes(current)) select(listed[0]);
  else moveTo(current);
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
drawPictures();
drawChanges();
listSteps();

byId("scrubber").max = totalSeconds;
byId("scrubber").oninput = (event) => select(stepNearest(event.target.valueAsNumber));
byId("scrubber").onkeydown = onScrubberKey;
byId("previous").onclick = () => select(previousListed(current));
byId("next").onclick = () => select(nextListed(current));
byId("steps").onscroll = onresize = () => drawRows(current);
byId("rows").onclick = (event) => select(event.target.closest(".row")?.step ?? current);
byId("search").oninput = byId("everything").onchange = onSearch;
byId("theme").onclick = switchTheme;
addEventListener("keydown", onKey);
addEventListener("hashchange", followLink);
addEventListener("click", (event) => {
  const link = event.target.closest("a");
  if (link?.matches(".cite")) noteCitation(link);
  if (link?.hash === location.hash) followLink(); // the same link again changes no hash
});

moveTo(run.opensAt ?? lastStep);
followLink();
