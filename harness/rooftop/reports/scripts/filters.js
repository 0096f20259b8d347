// The trial filters. The menus and the URL fragment both reflect `activeFilters`.

const PRIMARY_FACET_LABELS = new Map([
  ["phase", "Phase"],
  ["model", "Model"],
  ["planner", "Planner"],
  ["condition", "Condition"],
  ["status", "Result"],
  ["video", "Video"],
]);
const FACETS_WITHOUT_MENU = ["condition_title", "reviewed_trial"];
const RESERVED_QUERY_KEYS = ["search", "prompts", "trial", "page"];

/** The accepted values of each filtered facet. A trial must have one of them. */
let activeFilters = new Map();

const listFacetValues = (name) => [...new Set(facets.get(name)?.values.flat())].filter(Boolean);
const isTurnFacet = (name) => facets.get(name)?.values.some(Array.isArray);

function createFilterMenu(name) {
  const values = listFacetValues(name);
  const select = Object.assign(createElement("select"), { id: `filter-${name}` });
  const label = createElement(
    "label",
    PRIMARY_FACET_LABELS.get(name) ?? formatName(name).replace(/^./, (first) => first.toUpperCase()),
    select,
  );
  getElement("search").parentElement.before(label);
  return { name, values, select, label };
}

const filterMenus = [...new Set([...PRIMARY_FACET_LABELS.keys(), ...facets.keys()])]
  .filter((name) => facets.has(name) && !FACETS_WITHOUT_MENU.includes(name))
  .map(createFilterMenu);

const conditionTitles = new Map(
  index.ids.map((_, trialIndex) => [
    getFacetValue("condition", trialIndex),
    getFacetValue("condition_title", trialIndex),
  ]),
);

/** A menu option for `value`. A condition is labelled with its title, as in the tables. */
function createOption(facetName, value) {
  const title = facetName === "condition" && conditionTitles.get(value);
  return new Option(title ? `${title} (${value})` : value, value);
}

function renderFilterMenus() {
  for (const { name, values, select, label } of filterMenus) {
    const selectedValues = activeFilters.get(name) ?? [];
    const isPrimary = PRIMARY_FACET_LABELS.has(name) && (values.length > 1 || name === "video");
    const isRequested = getElement("more").checked && !PRIMARY_FACET_LABELS.has(name);
    // Hiding the focused menu would drop the keyboard focus.
    const hasFocus = select === document.activeElement;
    label.hidden = !(selectedValues.length || isPrimary || isRequested || hasFocus);
    label.classList.toggle("chosen", selectedValues.length > 0);
    const current = selectedValues.join(" or ");
    const optionValues = label.hidden ? [] : [...new Set([...values, current])].filter(Boolean);
    select.replaceChildren(new Option("All", ""), ...optionValues.map((value) => createOption(name, value)));
    select.value = current;
  }
}

/** A sentence for each filter that no trial satisfies, to explain an empty list. */
function describeUnknownFilters() {
  const unknownFilters = [...activeFilters].filter(
    ([name, values]) => !["", ...listFacetValues(name)].some((value) => values.includes(value)),
  );
  return unknownFilters.map(
    ([name, values]) => `No trial has ${formatName(name).slice(0, 60)} “${values.join(" or ").slice(0, 200)}”.`,
  );
}

/** The matching trials as { trialIndex }, or the matching turns as { trialIndex, turn } if a turn facet is filtered. */
function listFilteredRows() {
  const [turnFilters, trialFilters] = [true, false].map((kind) =>
    [...activeFilters].filter(([name]) => Boolean(isTurnFacet(name)) === kind),
  );
  let trialIndexes = index.ids.map((_, trialIndex) => trialIndex);
  for (const [name, values] of trialFilters)
    trialIndexes = trialIndexes.filter((trialIndex) => values.includes(getFacetValue(name, trialIndex)));
  if (!turnFilters.length) return trialIndexes.map((trialIndex) => ({ trialIndex }));
  return trialIndexes.flatMap((trialIndex) => {
    const turns = Array.from(getFacetValue(turnFilters[0][0], trialIndex), (_, turnIndex) => ({
      trialIndex,
      turn: turnIndex + 1,
    }));
    return turns.filter(({ turn }) =>
      turnFilters.every(([name, values]) => values.includes(getFacetValue(name, trialIndex)[turn - 1])),
    );
  });
}

function loadFiltersFromQuery(query) {
  const names = new Set([...query.keys()].filter((name) => !RESERVED_QUERY_KEYS.includes(name)));
  activeFilters = new Map([...names].map((name) => [name, query.getAll(name)]));
  getElement("search").value = query.get("search") ?? "";
  getElement("prompts").checked = query.has("prompts");
}

function listQueryPairs() {
  const filters = [...activeFilters].flatMap(([name, values]) => values.map((value) => [name, value]));
  const search = [
    ["search", getElement("search").value.trim()],
    ["prompts", getElement("prompts").checked && "yes"],
  ];
  return [...filters, ...search.filter(([, value]) => value)];
}
