// The search: which steps match, and where in them.

const SNIPPET_LEAD = 12;
let haystacks = null;

const query = () => byId("search").value.trim().toLowerCase();

// Each name and value has a line of its own, as in the step's pane, so a match never spans two.
function words(value) {
  if (typeof value !== "object" || value === null) return printable(value);
  return Object.entries(value).flatMap(([name, item]) => [Array.isArray(value) ? "" : name, words(item)]).join("\n");
}

function textOf(step) {
  haystacks ??= run.events.map(({ type, seq, time, lane, ...recorded }, at) => {
    const said = run.lines[at].map(([verb, text]) => printable(`${verb} ${text}`));
    const text = [`#${seq} ${spaced(type)}`, lane, ...said, words(recorded)].join("\n");
    return { text, lower: text.toLowerCase() };
  });
  return haystacks[step];
}

const holdsMatch = (value) => Boolean(query()) && words(value).toLowerCase().includes(query());

// The line of a step that holds the match, from just before it.
function snippet(step) {
  const { text, lower } = textOf(step);
  const at = lower.indexOf(query());
  const lineStart = text.lastIndexOf("\n", at) + 1;
  const from = Math.max(lineStart, at - SNIPPET_LEAD);
  return (from > lineStart ? "…" : "") + text.slice(from, at + query().length + 120).split("\n")[0];
}

// Wraps each match in a <mark>, even one that runs across elements. Returns the marks.
function markMatches(root) {
  const wanted = query();
  if (!wanted) return [];
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  const nodes = [];
  let whole = "";
  while (walker.nextNode()) {
    nodes.push({ node: walker.currentNode, start: whole.length });
    whole += walker.currentNode.data;
  }
  const pattern = new RegExp(wanted.replace(/[^\w\s]/g, "\\$&"), "gi");
  const marks = [];
  // From the last, so that the places of the earlier ones hold.
  for (const { index, 0: found } of [...whole.matchAll(pattern)].slice(0, 200).reverse()) {
    const end = index + found.length;
    for (let at = lastUpTo(nodes, end - 1, (each) => each.start); at >= 0; at -= 1) {
      const { node, start } = nodes[at];
      const range = new Range();
      range.setStart(node, Math.max(0, index - start));
      range.setEnd(node, Math.min(node.length, end - start));
      marks.unshift(el("mark"));
      range.surroundContents(marks[0]);
      if (start <= index) break;
    }
  }
  return marks;
}

// Scrolls the boxes around a mark, and leaves the page where it is.
function revealMark(mark, pane) {
  for (const box of [mark.closest("pre"), pane].filter(Boolean)) {
    const [inner, outer] = [mark.getBoundingClientRect(), box.getBoundingClientRect()];
    if (inner.bottom > outer.bottom) box.scrollTop += inner.top - outer.top - outer.height / 3;
    if (inner.right > outer.right) box.scrollLeft += inner.left - outer.left - outer.width / 3;
  }
}
