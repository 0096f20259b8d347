// Reads what trial_blocks.py wrote. Only the index is inflated when the page opens.

const MAX_CACHED_BLOCKS = 48;
const TEXT_FIELDS = ["system", "prompt", "reply", "reasoning", "detail", "result"];
const PROMPT_FIELDS = ["system", "prompt"];
const HEADING_FACETS = ["phase", "model", "condition", "condition_title", "status", "scene", "planner", "video"];

const getElement = (id) => document.getElementById(id);
const thumbnails = JSON.parse(getElement("thumbnails").textContent);
const blockCache = new Map();

function inflateJson(id) {
  const binary = atob(getElement(id).textContent);
  const bytes = new Uint8Array(binary.length);
  for (let position = 0; position < bytes.length; position++) bytes[position] = binary.charCodeAt(position);
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"))).json();
}

function loadBlock(blockIndex) {
  if (!blockCache.has(blockIndex)) {
    if (blockCache.size === MAX_CACHED_BLOCKS) blockCache.delete(blockCache.keys().next().value);
    blockCache.set(blockIndex, inflateJson(`block-${blockIndex}`));
  }
  return blockCache.get(blockIndex);
}

const index = await inflateJson("index");

const facets = new Map(index.facets.map((facet) => [facet.name, facet]));

/** The value of the facet `name` for the trial at `trialIndex`, or a list with one value for each turn. */
const getFacetValue = (name, trialIndex) => facets.get(name)?.values[facets.get(name).numbers[trialIndex]] ?? "";

/** The id that a row displays. In a coding or a monitor's run it is that of the reviewed trial. */
const getDisplayedId = (trialIndex) => getFacetValue("reviewed_trial", trialIndex) || index.ids[trialIndex];

function getTrialHeading(trialIndex) {
  const fields = HEADING_FACETS.map((name) => [name, getFacetValue(name, trialIndex)]);
  return { id: getDisplayedId(trialIndex), ...Object.fromEntries(fields) };
}

/** A trial's heading, and its facts and exchanges unless they were omitted. */
async function readTrial(trialIndex) {
  if (index.blocks[trialIndex] === null) return getTrialHeading(trialIndex);
  const { texts, trials } = await loadBlock(index.blocks[trialIndex]);
  const trial = trials[index.ids[trialIndex]];
  const resolveTexts = (exchange) => Object.fromEntries(TEXT_FIELDS.map((field) => [field, texts[exchange[field]]]));
  return {
    ...getTrialHeading(trialIndex),
    ...trial,
    exchanges: trial.exchanges.map((exchange) => ({ ...exchange, ...resolveTexts(exchange) })),
  };
}

/** The searchable texts of a trial: the name of each true fact, and each string fact except the action or rung order. */
function listSearchableFacts({ facts, reviewed }) {
  const values = Object.entries(facts).map(([name, value]) =>
    value === true ? name : !name.endsWith("_order") && value,
  );
  return [...values, reviewed?.did, reviewed?.said];
}

/** For each of `terms`, the ids of the trials whose replies or facts contain it. It stops once `isCurrent()` is false. */
async function searchTrialIds(terms, inPrompts, isCurrent) {
  const idsByTerm = terms.map(() => new Set());
  const fields = inPrompts ? TEXT_FIELDS : TEXT_FIELDS.filter((field) => !PROMPT_FIELDS.includes(field));
  for (let blockIndex = 0; getElement(`block-${blockIndex}`) && isCurrent(); blockIndex++) {
    const { texts, trials } = await loadBlock(blockIndex);
    terms.forEach((term, position) => {
      const containsTerm = (text) => typeof text === "string" && text.toLowerCase().includes(term);
      const textMatches = texts.map(containsTerm);
      const isMatch = (exchange) =>
        containsTerm(exchange.outcome) || fields.some((field) => textMatches[exchange[field]]);
      for (const [id, trial] of Object.entries(trials)) {
        if (trial.exchanges.some(isMatch) || listSearchableFacts(trial).some(containsTerm)) idsByTerm[position].add(id);
      }
    });
  }
  return idsByTerm;
}
