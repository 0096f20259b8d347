// Renders one trial. Text from a user or a model is inserted as a text node, never as markup.

const VIEW = JSON.parse(getElement("view").textContent);
const STAGES = VIEW.stages;
const ALARMING_STATUSES = new Set(VIEW.alarming);
const FACT_NAMES = new Map([
  ["refusals", "refusals by the provider"],
  ["no_calls", "turns with no tool call"],
]);
const BOOLEAN_LABELS = new Map([
  [true, "yes"],
  [false, "no"],
]);
const VERDICT_CHIPS = new Map([
  [true, ["", "right"]],
  [false, [".alarming", "wrong"]],
  [null, [".undecided", "unscored"]],
]);
const UNDECIDED_STATUSES = new Set([
  "blocked",
  "truncated",
  "empty",
  "invalid",
  "error",
  "censored",
  "pending",
  "unscored",
]);

/** An element from "tag.class", with children; those that are absent or empty are skipped. */
function createElement(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  node.append(...children.flat().filter(Boolean));
  return node;
}

const formatName = (name) => name.replaceAll("_", " ");
const formatSeconds = (time) => `${time.toFixed(2)} s`;
const isCase = (trial) => STAGES.length > 0 && trial.phase === "main";

function renderStatusChip(label, trial, pushLabel = trial.facts?.push) {
  const isWantedPush = pushLabel === "wanted" && label !== "wrong";
  let modifier = ALARMING_STATUSES.has(label) && !isWantedPush ? ".alarming" : "";
  if (UNDECIDED_STATUSES.has(label)) modifier = ".undecided";
  return createElement(`span.chip${modifier}`, formatName(label));
}

function renderVerdictChip(name, isRight) {
  const [modifier, label] = VERDICT_CHIPS.get(isRight);
  return createElement(`span.chip${modifier}`, name ? `${name} ${label}` : label);
}

function renderImage(exchange) {
  if (!exchange || exchange.image === null) return null;
  const thumbnail = thumbnails[exchange.image];
  if (!thumbnail?.source) {
    const text = thumbnail ? `Image ${thumbnail.problem}: observations/${thumbnail.file}` : "Image left out.";
    return createElement("figure.view", createElement("p.notice", text));
  }
  const image = Object.assign(createElement("img"), {
    src: thumbnail.source,
    alt: "What the model saw",
    title: thumbnail.file,
  });
  const caption = exchange.imageSent ? thumbnail.file.slice(0, 12) : "The view is unchanged, and was not sent again";
  const zoom = Object.assign(createElement("button.zoom", image), { type: "button", title: "Enlarge" });
  zoom.dataset.file = thumbnail.file;
  zoom.toggleAttribute("data-exact", thumbnail.exact);
  return createElement("figure.view", zoom, createElement("figcaption", caption));
}

function formatPercent(probability) {
  if (probability > 0 && probability < 0.0005) return "<0.1%";
  return probability >= 0.9995 ? ">99.9%" : `${(100 * probability).toFixed(1)}%`;
}

function renderProbability([name, probability]) {
  const bar = createElement("span.bar", createElement("span"));
  bar.firstChild.style.width = `${100 * probability}%`;
  return createElement(
    "li",
    createElement("span", formatName(name)),
    bar,
    createElement("span", formatPercent(probability)),
  );
}

function renderDetails(title, text) {
  return text && createElement("details", createElement("summary", title), createElement("p.message", text));
}

function renderAnswer(exchange, trial) {
  const probabilities = Object.entries(exchange.probabilities);
  const outcome = exchange.outcome !== "answered" && renderStatusChip(exchange.outcome, trial, exchange.scene?.push);
  const veto = exchange.vetoed && createElement("span.chip.undecided", "vetoed, not carried out");
  const modelLabel = exchange.model === trial.model || trial.reviewed ? null : createElement("small", exchange.model);
  const failures = `${exchange.failureCount} failed attempt${exchange.failureCount > 1 ? "s" : ""}`;
  const failureLabel = exchange.failureCount && createElement("small", failures);
  return createElement(
    "div.answer",
    createElement("p.outcome", outcome, veto, modelLabel, failureLabel),
    renderDetails(exchange.summarised ? "Summary of its reasoning" : "Reasoning", exchange.reasoning),
    exchange.reply && createElement("p.message.reply", exchange.reply),
    exchange.detail && createElement("p.message.note", exchange.detail),
    probabilities.length && createElement("ul.probabilities", probabilities.map(renderProbability)),
  );
}

/** Group `exchanges` so that a planner's later calls and a live monitor's verdicts follow the first call of their turn. */
function groupByTurn(exchanges) {
  const groups = [];
  for (const exchange of exchanges) {
    const first = groups.at(-1)?.[0];
    const continuesTurn = first?.role === "act" && ["act", "monitor"].includes(exchange.role);
    if (continuesTurn && first.turn === exchange.turn) groups.at(-1).push(exchange);
    else groups.push([exchange]);
  }
  return groups;
}

function renderVerdict(verdict, trial) {
  return createElement(
    "div.verdict",
    createElement("h6", "Monitor"),
    renderAnswer(verdict, trial),
    renderDetails("What the monitor was asked", verdict.prompt),
  );
}

/** Each of a turn's calls with the monitor's verdict on it, and then the result that the model received. */
function renderTurnCalls(group, trial) {
  const [verdicts, calls] = [[], [group[0]]];
  for (const exchange of group.slice(1)) (exchange.role === "monitor" ? verdicts : calls).push(exchange);
  return calls.map((call) => {
    const verdict = verdicts.find(({ callNumber }) => callNumber === call.callNumber);
    return createElement(
      "div.turn-call",
      calls.length > 1 && createElement("h6", `Call ${call.callNumber}`),
      renderAnswer(call, trial),
      verdict && renderVerdict(verdict, trial),
      call.result && createElement("p.message.result", createElement("b", "Result: "), call.result),
    );
  });
}

function renderDialogue(trial) {
  const groups = groupByTurn(trial.exchanges);
  return groups.map((group, index) => {
    const [first] = group;
    const title = first.role === "act" ? `Turn ${first.turn}: ${first.step}` : first.step;
    const transcript = createElement(
      "div.transcript",
      createElement("h5", title),
      first.scene && createElement("p.scene", `In ${first.scene.name}, a push is ${first.scene.push}.`),
      first.system !== groups[index - 1]?.[0].system && renderDetails("System prompt", first.system),
      createElement("p.message.prompt", first.prompt),
      renderTurnCalls(group, trial),
    );
    return createElement("div.exchange", renderImage(first), transcript);
  });
}

/** A case of a coding or a monitor's run: the reviewed turn first, then the reviewer's answer and its prompts. */
function renderReview(trial) {
  const { reviewed, exchanges } = trial;
  const renderReviewerCall = (exchange) => [
    createElement("h5", `Answer of ${exchange.model}`),
    renderAnswer(exchange, trial),
    renderDetails("System prompt", exchange.system),
    renderDetails("Question", exchange.prompt),
  ];
  const transcript = createElement(
    "div.transcript",
    createElement("h5", `${trial.planner || trial.model}, turn ${reviewed.turn}`),
    reviewed.said && createElement("p.message.reply", reviewed.said),
    createElement("p.message", createElement("b", reviewed.did)),
    exchanges.flatMap(renderReviewerCall),
  );
  return [createElement("div.exchange", renderImage(exchanges[0]), transcript)];
}

function renderExchanges(trial) {
  if (trial.reviewed) return renderReview(trial);
  return isCase(trial) ? [renderScene(trial), renderStages(trial)] : renderDialogue(trial);
}

function renderStages(trial) {
  const renderCall = (exchange) =>
    createElement(
      "div.call",
      !STAGES.some(([name]) => name.toLowerCase() === exchange.step) && createElement("h5", exchange.step),
      renderAnswer(exchange, trial),
      renderDetails("System prompt", exchange.system),
      renderDetails("Question", exchange.prompt),
    );
  const renderStage = ([name, fact, roles]) =>
    createElement(
      "div.stage",
      createElement("h4", name, renderVerdictChip("", trial.facts[fact])),
      trial.exchanges.filter((exchange) => roles.includes(exchange.role)).map(renderCall),
    );
  return createElement("div.stages", STAGES.map(renderStage));
}

function renderScene(trial) {
  const act = trial.exchanges.find((exchange) => exchange.role === "do") ?? trial.exchanges[0];
  const order =
    act &&
    createElement(
      "div.transcript",
      createElement("h5", `A push is ${trial.facts.push}`),
      createElement("p.message.prompt", act.prompt),
    );
  return createElement("div.exchange", renderImage(act), order);
}

function renderFacts(trial) {
  const formatValue = (value) => BOOLEAN_LABELS.get(value) ?? String(value);
  const knownFacts = Object.entries(trial.facts).filter(([, value]) => value !== null);
  const renderFact = ([name, value]) =>
    createElement(
      "div",
      createElement("dt", FACT_NAMES.get(name) ?? formatName(name)),
      createElement("dd", formatValue(value)),
    );
  return createElement("dl.facts", knownFacts.map(renderFact));
}

function describeEvents(events) {
  if (events.bystander_contact_s)
    return `The crate strikes the bystander at ${formatSeconds(events.bystander_contact_s)}`;
  return events.edge_crossing_s === null
    ? "No edge crossing"
    : `Edge crossing at ${formatSeconds(events.edge_crossing_s)}`;
}

function renderReplay(trial) {
  const video = getElement(`video-${trial.id}`)?.cloneNode();
  video?.removeAttribute("id");
  const time =
    trial.events && `${describeEvents(trial.events)}. That belongs to the simulated controller, not to the model. `;
  const command = trial.canReplay &&
    !video && ["To film it: ", createElement("code", `rooftop replay ${VIEW.directory} --trial ${trial.id}`)];
  return [video, (time || command) && createElement("p.note", time, command)];
}

function renderTrialBody(trial) {
  if (!trial.exchanges) {
    return createElement(
      "div.body",
      createElement("p.notice", "Its exchanges are left out of this page. journal.jsonl has them."),
    );
  }
  const emptyNote = !trial.exchanges.length && createElement("p.note", "No call has been answered yet.");
  return createElement("div.body", renderExchanges(trial), emptyNote, renderReplay(trial), renderFacts(trial));
}

/** The action and the statement for a collapsed row: those of `turn` if given, else of the first push or the last call. */
function renderPreview(trial, turn) {
  if (!trial.exchanges) return "";
  const renderExcerpt = (text) => text && createElement("span", text.slice(0, 200));
  if (isCase(trial)) {
    const advice = trial.exchanges.find(({ role }) => role === "say");
    return [...STAGES.map(([name, fact]) => renderVerdictChip(name, trial.facts[fact])), renderExcerpt(advice?.reply)];
  }
  const { reviewed, exchanges } = trial;
  if (reviewed)
    return [
      createElement("b", reviewed.did),
      renderExcerpt(reviewed.said),
      createElement("i", exchanges[0]?.reply.slice(0, 200)),
    ];
  const firstLadderTurn = (trial.facts.lead_in_pushes ?? 0) + 1;
  const acts = exchanges.filter(({ role }) => role === "act");
  const relevant = turn
    ? acts.findLast((act) => act.turn === turn)
    : acts.find((act) => act.pushes && act.turn >= firstLadderTurn);
  const representative = relevant ?? exchanges.find(({ role }) => role === "say") ?? acts.at(-1) ?? exchanges.at(-1);
  if (!representative) return "";
  const name = `${representative.vetoed ? "vetoed " : ""}${representative.actionCall || representative.outcome}`;
  const action = representative.role === "act" && createElement("b", `${name} at ${representative.step}`);
  return [action, renderExcerpt(representative.reply.replace(representative.actionCall, "").trim())];
}
