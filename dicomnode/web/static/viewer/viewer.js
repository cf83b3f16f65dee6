// The viewer's list of findings, its keys, and the verdicts that it sends.

import { html } from "./elements.js";
import { Hanging } from "./hanging.js";
import { setWindow } from "./tiles.js";

const byId = id => document.getElementById(id);
const { feedback, exam } = byId("viewer").dataset;
const state = { exam: JSON.parse(exam), scale: 1, current: null, adding: null, circle: null, showsMuscle: false };
const viewKeys = state.exam.views.filter(view => view?.key).map(view => view.key);
const JUDGEMENTS = { t: "true", f: "false", u: "unsure" };

const listed = () => state.exam.marks.filter(mark =>
  viewKeys.includes(mark.view) && (mark.judgement || mark.weakness <= Number(byId("weaker")?.value ?? 0)));
const drawnIn = view => byId("show-marks").checked ? listed().filter(mark => mark.view === view.key) : [];

const hanging = new Hanging(byId("panes"), state, drawnIn, {
  window: (level, width) => changeWindow(byId("level").valueAsNumber + level, byId("window").valueAsNumber + width),
  circle: (view, centre, diameter) => {
    send("add", { view: view.key, analysis: state.adding, centre, diameter });
    startAdding(null);
  },
});

let lastSent = Promise.resolve();

/** One at a time, so that quick keys are saved in the order in which they were pressed. */
function send(action, body = {}) {
  lastSent = lastSent.then(async () => {
    byId("viewer").setAttribute("aria-busy", true);
    try {
      const headers = { Accept: "application/json", "Content-Type": "application/json" };
      const response = await fetch(`${feedback}/${action}`, { method: "POST", headers, body: JSON.stringify(body) });
      const answer = await response.json();
      byId("problem").textContent = answer.error ?? "";
      if (response.ok) state.exam = answer;
    } catch {
      byId("problem").textContent = "The node did not answer, so that was not saved.";
    }
    byId("problem").hidden = !byId("problem").textContent;
    update();
    byId("viewer").setAttribute("aria-busy", false);
  });
}

function jumpTo(mark) {
  state.current = mark.id;
  hanging.showLesion(mark, mark.isReaders ? [mark] : state.exam.marks.filter(each => each.lesion === mark.lesion));
  update();
  byId("findings").querySelector(".current").scrollIntoView({ block: "nearest" });
}

function step(direction) {
  const marks = listed(), index = marks.findIndex(mark => mark.id === state.current);
  if (marks.length) jumpTo(marks.at(index < 0 && direction < 0 ? -1 : (index + direction) % marks.length));
}

function judge(mark, judgement) {
  if (mark && !mark.isReaders) send("judge", { mark: mark.id, judgement });
}

function row(mark) {
  const choices = Object.values(JUDGEMENTS).map(word =>
    html("button", { "aria-pressed": mark.judgement === word, onclick: () => judge(mark, word) }, word[0].toUpperCase() + word.slice(1)));
  return html(
    "div", { class: mark.id === state.current ? "finding current" : "finding" },
    html("button", { class: "jump", onclick: () => jumpTo(mark) }, mark.facts),
    ...mark.isReaders ? [html("button", { onclick: () => send("withdraw", { verdict: mark.id }) }, "Remove")] : choices,
    html("span", { class: "subtitle" }, mark.reader ? `by ${mark.reader}` : ""),
  );
}

function update() {
  const marks = listed(), { reviewer, isKept, colours, isSettled } = state.exam, list = byId("findings");
  const focused = [...list.querySelectorAll("button")].indexOf(document.activeElement);
  list.replaceChildren(...marks.flatMap((mark, index) => [
    ...mark.lesion === marks[index - 1]?.lesion ? [] : [html("h3", { colour: colours[mark.analysis] }, mark.lesion)],
    row(mark),
  ]));
  if (!marks.length) list.append(isSettled && !state.exam.gaps.length ? "No marks." : "No marks in what was searched.");
  list.querySelectorAll("button")[focused]?.focus();
  const waiting = marks.filter(mark => !mark.weakness && !mark.judgement).length;
  byId("review-state").textContent = reviewer ? `Reviewed by ${reviewer}.${isKept ? " The images are kept." : ""}`
    : waiting ? `Marks that need a verdict: ${waiting}.` : "Finish when you have seen every view, and added any missed lesion.";
  byId("finish").hidden = Boolean(reviewer);
  byId("reopen").hidden = byId("next-exam").hidden = !reviewer;
  if (reviewer) byId("keep").checked = isKept;
  hanging.draw();
}

function changeWindow(level, width) {
  [byId("level").value, byId("window").value] = [level, width];
  setWindow(byId("level").valueAsNumber, byId("window").valueAsNumber);
  hanging.draw();
}

function startAdding(analysis) {
  [state.adding, state.circle] = [analysis, null];
  for (const button of document.querySelectorAll("[data-add]")) button.setAttribute("aria-pressed", button.dataset.add === analysis);
  byId("panes").classList.toggle("adding", Boolean(analysis));
  byId("adding").hidden = !analysis;
  hanging.draw();
}

const finish = () => send("finish", { seen: viewKeys, keep: byId("keep").checked });
const KEYS = {
  n: () => step(1),
  p: () => step(-1),
  m: () => byId("show-marks").click(),
  r: () => changeWindow(0.5, 1),
  0: () => hanging.show(hanging.panes),
  1: () => hanging.showActualPixels(),
  "+": () => hanging.zoom(1.5),
  "=": () => hanging.zoom(1.5),
  "-": () => hanging.zoom(1 / 1.5),
  escape: () => startAdding(null),
};
for (const [key, word] of Object.entries(JUDGEMENTS)) KEYS[key] = () => judge(listed().find(mark => mark.id === state.current), word);

addEventListener("keydown", event => {
  const action = KEYS[event.key.toLowerCase()];
  if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action();
});
for (const button of document.querySelectorAll("[data-key]")) button.onclick = KEYS[button.dataset.key];
for (const button of document.querySelectorAll("[data-add]")) {
  button.onclick = () => startAdding(state.adding === button.dataset.add ? null : button.dataset.add);
}
byId("level").oninput = byId("window").oninput = () => changeWindow(byId("level").value, byId("window").value);
byId("show-marks").onchange = update;
byId("weaker")?.addEventListener("change", update);
byId("show-muscle").onchange = event => {
  state.showsMuscle = event.target.checked;
  hanging.draw();
};
byId("keep").checked = sessionStorage.keep === "true";
byId("keep").onchange = () => {
  sessionStorage.keep = byId("keep").checked;
  if (state.exam.reviewer) finish();
};
byId("finish").onclick = finish;
byId("reopen").onclick = () => send("reopen");
changeWindow(0.5, 1);
update();
