// Every change that was proposed, with its diff, its approval and its verification.

function drawChanges() {
  const cards = run.changes.map((change) => {
    const first = run.events[change.steps[0]];
    const title = first.preview?.summary ?? first.call?.tool ?? change.id;
    const fate = el(change.left ? "span.status.suspected" : "span.status.skipped", change.left && "still changed: ", change.fate);
    const card = el("details.change", { id: `change-${change.id}` }, el("summary", el("span", title), fate));
    card.ontoggle = () => card.childElementCount === 1 && card.append(changeBody(change, first.preview));
    return card;
  });
  fill(byId("change-list"), cards.length ? cards : el("p.empty", "No change was proposed."));
}

// Its body is drawn at once, or the page would be too short to scroll it into view.
function openChange(card) {
  card.open = true;
  card.ontoggle();
}

function changeBody(change, preview) {
  const told = (text) => (preview && text.endsWith(preview.summary) ? "" : text); // the heading says it
  const trail = change.steps.flatMap((step) =>
    run.lines[step].map(([verb, text, style]) =>
      el("div.trail", el("span", cite(run.events[step].seq)), el(toned("b", style), verb), el("span", told(text))),
    ),
  );
  const title = change.root ? `Diff, for git apply in ${change.root}` : "Diff";
  return el("div.change-body", el("div", trail), change.diff && codeBlock(title, "diff", change.diff));
}
