// The hypotheses as they stood at one step. Each has a list of standings, in the order of their steps.

const groups = run.statuses.map((status) => ({ status, node: el("div.group"), shown: null }));
const noneYet = el("p.muted", "None yet.");
fill(byId("board"), noneYet, groups.map((group) => group.node));

function showBoard(step) {
  const openCase = lastUpTo(run.caseStarts, step);
  const standings = run.board
    .filter(([ofCase]) => ofCase === openCase)
    .map(([, id, history]) => [id, history[lastUpTo(history, step, (standing) => standing[0])]])
    .filter(([, standing]) => standing);
  noneYet.hidden = standings.length > 0;
  for (const group of groups) {
    const members = standings.filter(([, standing]) => standing[1] === group.status);
    const key = members.map(([id, [since]]) => `${id} ${since}`).join();
    if (key === group.shown) continue;
    group.shown = key;
    fill(group.node, members.map(hypothesis));
  }
}

function hypothesis([id, [since, status, words, claim, reason, evidence]]) {
  const decided = el("a", { href: `#step-${run.events[since].seq}`, title: "Go to where this was decided" }, id);
  const why = el("p", reason, " ", evidence.map((seq) => [cite(seq), " "]));
  return el(`div.hypothesis.is-${status}`, decided, " ", badge(status, words), why, el("p.muted", claim));
}
