// The paginated list of trials. The URL fragment holds the filters, the search, the page and the open trials.

const ROWS_PER_PAGE = 15;
const SEARCH_DEBOUNCE_MS = 150;

let matches = [];
let terms = [];
let pageNumber = 0;
// Inflating is asynchronous, so the result of a superseded request must be discarded.
let latestSearchId = 0;
let latestRenderId = 0;

/** The element id of a row. A review's own ids can equal those of the reviewed run, so they get a prefix. */
function getRowId({ trialIndex, turn }) {
  const id = index.ids[trialIndex];
  if (getFacetValue("reviewed_trial", trialIndex)) return `case-${id}`;
  return turn ? `${id}-${turn}` : id;
}

/** The fragment that opens the trial at `trialIndex`, and no other. */
const getTrialFragment = (trialIndex) => `#${getRowId({ trialIndex })}`;

/** The ids of the listed rows that `name` refers to: one row by its id, or every review of the trial `name`. */
const findRowIds = (name) =>
  matches
    .filter((row) => [getRowId(row), getFacetValue("reviewed_trial", row.trialIndex)].includes(name))
    .map(getRowId);

const findSection = (name) => (getElement(name)?.matches(".trial") ? null : getElement(name));

const formatCount = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

function saveStateToUrl(section) {
  const pairs = listQueryPairs();
  const openRowIds = [...document.querySelectorAll(".trial[open]")].map(({ id }) => id);
  const parameters = new URLSearchParams([...pairs, ...openRowIds.map((id) => ["trial", id])]);
  // An open row already determines the page.
  if (pageNumber && !openRowIds.length) parameters.append("page", pageNumber + 1);
  const query = parameters.toString();
  const isOneTrial = section === "trials" && openRowIds.length === 1 && !pairs.length;
  history.replaceState(null, "", isOneTrial ? `#${openRowIds[0]}` : `#${section}${query && "?"}${query}`);
}

function renderTrialRow(trial, listEntry, open) {
  const turn = trial.reviewed?.turn ?? listEntry.turn;
  const fragment = getTrialFragment(listEntry.trialIndex);
  const link = Object.assign(createElement("a", trial.id, turn && createElement("small", `turn ${turn}`)), {
    href: fragment,
    tabIndex: -1,
  });
  const condition = trial.condition_title || trial.condition || trial.scene;
  const details = [trial.phase !== "main" && trial.phase, trial.planner, condition, trial.video && "▶ video"];
  const summary = createElement(
    "summary",
    link,
    createElement(
      "span.trial-label",
      createElement("span", trial.model),
      createElement("small", details.filter(Boolean).join(" · ")),
    ),
    createElement("span.preview", renderPreview(trial, listEntry.turn)),
    renderStatusChip(trial.status, trial),
  );
  const row = Object.assign(createElement("details.trial", highlightTerms(summary, terms)), {
    id: getRowId(listEntry),
    open,
  });
  const renderBodyOnce = () => {
    if (!row.open || row.children.length > 1) return;
    row.append(highlightTerms(renderTrialBody(trial), terms));
    row.lastChild.append(
      createElement(
        "p",
        createCopyLinkButton(() => new URL(fragment, location.href).href),
      ),
    );
  };
  summary.addEventListener("click", (event) => {
    event.preventDefault();
    row.open = !row.open || link.contains(event.target);
    renderBodyOnce();
    saveStateToUrl("trials");
  });
  row.addEventListener("toggle", renderBodyOnce);
  renderBodyOnce();
  return row;
}

/** A sentence that counts the trials among `trialIndexes` that no main rate includes, or "". */
function describeUncountedTrials(trialIndexes) {
  const reasons = new Map();
  for (const trialIndex of trialIndexes) {
    const kind = [getFacetValue("phase", trialIndex), getFacetValue("status", trialIndex)].find((name) =>
      Object.hasOwn(VIEW.uncounted, name),
    );
    if (kind) reasons.set(kind, (reasons.get(kind) ?? 0) + 1);
  }
  const parts = [...reasons].map(
    ([kind, count]) => `${count.toLocaleString("en")} ${formatName(kind)} (${VIEW.uncounted[kind]})`,
  );
  return parts.length ? `The main rates leave out ${parts.join("; ")}.` : "";
}

function showNotices(sentences) {
  Object.assign(getElement("missing"), { hidden: !sentences.length, textContent: sentences.join(" ") });
}

async function showPage(pageIndex, openRowIds = []) {
  const renderId = ++latestRenderId;
  const pageCount = Math.max(1, Math.ceil(matches.length / ROWS_PER_PAGE));
  pageNumber = Math.min(Math.max(pageIndex || 0, 0), pageCount - 1);
  const start = pageNumber * ROWS_PER_PAGE;
  const pageRows = matches.slice(start, start + ROWS_PER_PAGE);
  const trials = await Promise.all(pageRows.map(({ trialIndex }) => readTrial(trialIndex)));
  if (renderId !== latestRenderId) return;
  getElement("list").replaceChildren(
    ...pageRows.map((row, position) => renderTrialRow(trials[position], row, openRowIds.includes(getRowId(row)))),
  );
  const [first, last, all] = [start + 1, start + pageRows.length, matches.length].map((count) =>
    count.toLocaleString("en"),
  );
  getElement("tally").textContent = pageRows.length ? `${first}–${last} of ${all}` : "No trial matches.";
  Object.assign(getElement("page"), { value: pageNumber + 1, max: pageCount });
  getElement("pages").textContent = `of ${pageCount.toLocaleString("en")}`;
  // The `disabled` attribute would drop the keyboard focus.
  getElement("previous").ariaDisabled = pageNumber === 0;
  getElement("next").ariaDisabled = pageNumber === pageCount - 1;
}

/** Recompute `matches`. Return false if a later search has superseded this one. */
async function updateMatches() {
  const search = ++latestSearchId;
  const searchTerms = parseSearchTerms(getElement("search").value);
  let rows = listFilteredRows();
  renderFilterMenus();
  if (searchTerms.length) {
    getElement("total").textContent = "Searching…";
    const idsByTerm = await searchTrialIds(searchTerms, getElement("prompts").checked, () => search === latestSearchId);
    if (search !== latestSearchId) return false;
    const matchesHeading = (trialIndex, term) =>
      Object.values({ ...getTrialHeading(trialIndex), video: "" }).some((name) => name.toLowerCase().includes(term));
    rows = rows.filter(({ trialIndex }) =>
      searchTerms.every(
        (term, position) => idsByTerm[position].has(index.ids[trialIndex]) || matchesHeading(trialIndex, term),
      ),
    );
  }
  [matches, terms] = [rows, searchTerms];
  const trialIndexes = new Set(rows.map(({ trialIndex }) => trialIndex));
  const trials = formatCount(trialIndexes.size, VIEW.noun);
  getElement("total").textContent = rows[0]?.turn ? `${formatCount(rows.length, "turn")} in ${trials}.` : `${trials}.`;
  getElement("counted").textContent = describeUncountedTrials(trialIndexes);
  showNotices(describeUnknownFilters());
  return true;
}

async function goToPage(pageIndex) {
  await showPage(pageIndex);
  saveStateToUrl("trials");
}

/** Move by `offset` pages. If the top of the list is off screen, scroll to it and move the focus there. */
async function stepPages(offset) {
  const previousPage = pageNumber;
  await goToPage(pageNumber + offset);
  if (pageNumber === previousPage || getElement("list").getBoundingClientRect().top >= 0) return;
  getElement("found").scrollIntoView();
  getElement("list").querySelector("summary").focus({ preventScroll: true });
}

const applyFilters = async () => (await updateMatches()) && goToPage(0);

/** The links to fragments, without those in the list, which is redrawn. */
const getPageLinks = () => [...document.querySelectorAll("a[href^='#']:not(#list a)")];

/** Show what the URL fragment names: a trial, or a section with the list's filters. */
async function restoreStateFromUrl() {
  const [, name, text] = location.hash.match(/^#?([^?]*)\??(.*)/);
  const query = new URLSearchParams(text);
  const isSection = !name || findSection(name);
  const requestedIds = isSection ? query.getAll("trial") : [name];
  loadFiltersFromQuery(query);
  if (!(await updateMatches())) return;
  const openRowIds = requestedIds.flatMap(findRowIds);
  const first = openRowIds.length ? matches.findIndex((row) => getRowId(row) === openRowIds[0]) : -1;
  await showPage(first < 0 ? query.get("page") - 1 : Math.floor(first / ROWS_PER_PAGE), openRowIds);
  if (requestedIds.length && first < 0) showNotices([`This page lists no trial “${requestedIds[0].slice(0, 60)}”.`]);
  const followedLink = getPageLinks()[history.state?.followedLinkIndex];
  if (followedLink) return followedLink.focus();
  if (isSection && name !== "trials") return getElement(name)?.scrollIntoView();
  const row = first < 0 ? null : getElement(openRowIds[0]);
  (row ?? getElement("trials")).scrollIntoView();
  (row?.firstChild ?? getElement("found")).focus({ preventScroll: true });
}

/** A link to a section keeps the list as it is. A link to the list works even if it equals the current fragment. */
function followLink(event) {
  const link = event.target.closest("a[href^='#']");
  const href = link?.getAttribute("href");
  if (!href || event.defaultPrevented || event.ctrlKey || event.metaKey || event.shiftKey) return;
  const section = findSection(href.slice(1));
  const leavesHistoryEntry = section || href !== location.hash;
  // Back returns the focus to this link. The sticky navigation bar has no scroll position to return to.
  const restoresFocus = leavesHistoryEntry && !link.closest("nav");
  history.replaceState(restoresFocus ? { followedLinkIndex: getPageLinks().indexOf(link) } : null, "");
  if (!section && leavesHistoryEntry) return;
  event.preventDefault();
  if (!section) return restoreStateFromUrl();
  history.pushState(null, "");
  saveStateToUrl(section.id);
  section.scrollIntoView();
  section.tabIndex = -1;
  section.focus({ preventScroll: true });
}

for (const { name, select } of filterMenus) {
  select.addEventListener("change", () => {
    if (select.value) activeFilters.set(name, [select.value]);
    else activeFilters.delete(name);
    applyFilters();
  });
}
let debounceTimer;
getElement("search").addEventListener("input", () => {
  clearTimeout(debounceTimer);
  debounceTimer = setTimeout(applyFilters, SEARCH_DEBOUNCE_MS);
});
getElement("prompts").addEventListener("change", applyFilters);
getElement("more").addEventListener("change", renderFilterMenus);
getElement("clear").addEventListener("click", () => {
  loadFiltersFromQuery(new URLSearchParams());
  applyFilters();
});
getElement("clear").after(
  createCopyLinkButton(() => {
    saveStateToUrl("trials");
    return location.href;
  }),
);
getElement("previous").addEventListener("click", () => stepPages(-1));
getElement("next").addEventListener("click", () => stepPages(1));
getElement("page").addEventListener("change", (event) => goToPage(Math.trunc(+event.target.value) - 1));
addEventListener("hashchange", restoreStateFromUrl);
addEventListener("click", followLink);

for (const container of document.querySelectorAll("[data-case]")) {
  const trial = await readTrial(index.ids.indexOf(container.dataset.case));
  if (trial.exchanges) container.append(renderStages(trial));
}
getElement("browser").hidden = false;
await restoreStateFromUrl();
