// The signed-in page: what each action does, and which parts it draws again.

import { showAnswer } from "./answer.js";
import { Budget } from "./budget.js";
import { byId, fill, html, onWidth } from "./dom.js";
import { Editor } from "./editor.js";
import { Forecast } from "./forecast.js";
import { History } from "./history.js";
import { general, percent } from "./numbers.js";
import { Offer } from "./offer.js";
import { drawPlot } from "./plot.js";
import { Preview } from "./preview.js";
import { priceOf } from "./price.js";
import { Receipts } from "./receipts.js";
import { showSchema } from "./schema.js";
import { example } from "./sql.js";
import { printable } from "./text.js";

const RETRY = "Press Run again with nothing changed: the query cannot be charged twice.";
const SUSPENDED = "Paid queries are suspended";
const SET = " SET epsilon"; // which only the shell and a connection take

export function openWorkspace(api, schema, amounts) {
  const workspace = document.querySelector(".workspace");
  const budget = new Budget(amounts, schema.accounting);
  const editor = new Editor(example(schema.tables), changed);
  const offer = new Offer(schema.query, budget, changed);
  const preview = new Preview(api, previewed);
  const forecast = new Forecast(draw);
  const history = new History(api, showAgain);
  const receipts = new Receipts();
  const request = () => ({ sql: editor.text, epsilon: offer.epsilon, delta: offer.delta });
  const isComplete = () => Boolean(editor.text.trim()) && !offer.fault;
  let isBusy = false;
  let isRunning = false; // a query is, and not a plan or an answer from the history
  let isCancelled = false;
  let refusedRun = null; // the engine can refuse what a preview lets pass

  fill(byId("analyst"), printable(amounts.analyst));
  showSchema(schema.tables, (name) => editor.insert(name));
  byId("run").addEventListener("click", run);
  byId("cancel").addEventListener("click", cancel);
  byId("explain").addEventListener("click", explain);
  byId("pay-again").addEventListener("click", payAgain);
  workspace.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    if (!event.repeat) run();
  });
  onWidth(byId("plot"), () => workspace.isConnected && draw());
  history.load();
  changed();
  editor.focus();

  function changed() {
    refusedRun = null;
    fill(byId("problem"));
    preview.want(isComplete() ? { ...request(), range: offer.range } : null);
    if (!editor.text.trim()) editor.showRefusal(null);
    byId("plot").setAttribute("aria-busy", isComplete());
    draw();
  }

  function previewed() {
    const { problem } = preview.latest;
    editor.showRefusal(problem?.type === "refused" ? problem : refusedRun);
    byId("plot").setAttribute("aria-busy", false);
    draw();
  }

  function draw() {
    const latest = isComplete() ? preview.latest : null;
    const isCurrent = latest?.asked.sql === editor.text && latest.asked.delta === offer.delta;
    const { epsilon, range } = offer;
    forecast.list(latest?.forecasts ?? [], latest?.legend ?? {});
    const curve = forecast.draw((i, at) => preview.sizeAt(i, at), epsilon);
    drawPlot(byId("plot"), { curve, message: whyNoCurve(latest), epsilon, range, budget });
    workspace.classList.toggle("outdated", !isCurrent);

    const isPaid = receipts.isPaid(request());
    const price = offer.fault
      ? { epsilon: 0, charge: offer.fault, isDear: true }
      : priceOf(request(), { cost: isCurrent ? latest.cost : null, isPaid, budget });
    const share = `ε = ${epsilon}, ${percent(budget.shareOf(epsilon))} of the budget that is left`;
    offer.draw(budget.remaining.epsilon, offer.fault || share);
    budget.draw(price.epsilon);
    fill(byId("charge"), html("b", {}, price.charge), price.ifNeeded);
    fill(byId("share"), price.remark).parentNode.classList.toggle("dear", Boolean(price.isDear));
    fill(byId("pay-again"), isPaid && `Pay ε = ${general(epsilon, 10)} again`).hidden = !isPaid;
    fill(byId("run"), isBusy ? "Working…" : "Run");
    if (!isRunning && document.activeElement === byId("cancel")) byId("run").focus();
    byId("running").hidden = !isRunning;
    fill(byId("cancel"), isCancelled ? "Cancelling…" : "Cancel");
    byId("cancel").setAttribute("aria-disabled", isCancelled);
    for (const id of ["run", "explain", "pay-again"]) {
      byId(id).setAttribute("aria-disabled", isBusy || !isComplete()); // which keeps the focus
    }
  }

  async function run() {
    if (isBusy || !isComplete()) return;
    const asked = request();
    await attempt(asked, async () => {
      const receipt = receipts.of(asked);
      [isRunning, isCancelled] = [true, false];
      draw();
      try {
        const answer = await api.query(asked, receipt.key);
        receipt.isPaid = answer.cost.epsilon > 0;
        fill(byId("problem")); // which may tell of a failure to cancel
        showAnswer(answer, asked);
      } catch (problem) {
        const isStopped = isCancelled && problem.type === "failed";
        if (isStopped || problem.type === "unanswered") receipts.forget(asked);
        if (problem.type === "lost") problem.message += `\n${RETRY}`;
        if (problem.type === "budget") problem.message = problem.message.replace(SET, "ε");
        throw problem;
      } finally {
        isRunning = false;
        draw();
        await Promise.allSettled([api.budget().then((now) => budget.update(now)), history.load()]);
      }
    });
  }

  async function cancel() {
    if (isCancelled) return;
    isCancelled = true;
    fill(byId("problem"));
    draw();
    try {
      await api.cancel();
    } catch (problem) {
      if (!isRunning) return;
      isCancelled = false;
      showProblem({ message: `The query was not cancelled. ${problem.message}` });
      draw();
    }
  }

  function payAgain(event) {
    if (isBusy || event.detail > 1) return; // it can appear under a double click meant for Run
    receipts.forget(request());
    byId("run").focus();
    run();
  }

  function explain() {
    const asked = request();
    if (isComplete()) attempt(asked, async () => showAnswer(await api.explain(asked), asked));
  }

  function showAgain({ number, sql, answered }) {
    const edit = () => editor.replace(sql);
    if (!answered) return edit();
    attempt(null, async () => {
      showAnswer(await api.answer(number), { sql, number, edit });
      byId("answer").focus({ preventScroll: true });
    });
  }

  /** Do one piece of work at a time, and show what goes wrong where it belongs. */
  async function attempt(asked, work) {
    if (isBusy) return;
    isBusy = true;
    fill(byId("problem"));
    fill(byId("progress"), "Working…");
    draw();
    try {
      await work();
    } catch (problem) {
      fill(byId("progress"));
      if (problem.type === "refused" && asked?.sql === editor.text) {
        refusedRun = problem;
        editor.showRefusal(problem);
        editor.goToRefusal(problem);
      } else {
        showProblem(problem);
      }
    }
    isBusy = false;
    draw();
  }
}

function showProblem({ type, message }) {
  const title = type === "suspended" && [html("strong", {}, SUSPENDED), "\n"];
  const told = fill(byId("problem"), title, printable(message, { lines: true }));
  told.scrollIntoView({ block: "nearest" });
}

function whyNoCurve(latest) {
  if (!latest) return "A query and an ε give a forecast.";
  if (latest.problem?.type === "refused") return "A refused query has no forecast.";
  if (latest.problem) return "The server gave no forecast.";
  if (latest.cost.epsilon === 0) return "Public tables need no noise.";
  return latest.forecasts.length ? "This ± depends on the data." : "No noisy number is shown.";
}
