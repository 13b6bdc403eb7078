// A cell is [text, numeric sort key or null]. Text is assigned only to textContent, to prevent HTML injection.
const groupSelect = document.querySelector("#group"), productSelect = document.querySelector("#product");

function isInSelectedGroup(group) {
  return !groupSelect?.value || groupSelect.value === group;
}

function setUpTable(section, { columns, rows, filters, groups }) {
  rows.forEach((row, index) => { row.group = groups[index]; });
  const form = section.querySelector("form"), showMoreButton = section.querySelector(".show-more");
  const headings = [...section.querySelectorAll("th")];
  const isNumber = columns.map((_, index) => rows.some((row) => row[index][1] !== null));
  let visibleRowCount = 25;

  function matchesFilters(row) {
    const text = row.map(([cell]) => cell).join(" ").toLowerCase();
    return isInSelectedGroup(row.group)
      && form.elements.search.value.toLowerCase().split(/\s+/).every((term) => text.includes(term))
      && filters.every((name) => row[columns.indexOf(name)][1] >= form.elements[name].value / (name === "confidence" ? 100 : 1));
  }

  function renderRows() {
    const matchingRows = rows.filter(matchesFilters), body = section.querySelector("tbody");
    body.replaceChildren();
    for (const row of matchingRows.slice(0, visibleRowCount)) {
      const rowElement = body.insertRow();
      row.forEach(([text], index) => Object.assign(rowElement.insertCell(), { textContent: text, className: isNumber[index] ? "number" : "" }));
    }
    section.querySelector("output").textContent = `${body.rows.length} of ${matchingRows.length.toLocaleString("en")} matching rows.`;
    showMoreButton.hidden = matchingRows.length <= visibleRowCount;
  }

  headings.forEach((heading, index) => {
    heading.classList.toggle("number", isNumber[index]);
    heading.onclick = () => {
      const isDescending = heading.ariaSort ? heading.ariaSort === "ascending" : isNumber[index];
      headings.forEach((other) => other.removeAttribute("aria-sort"));
      heading.ariaSort = isDescending ? "descending" : "ascending";
      const compareCells = (a, b) => (isNumber[index] ? a[1] - b[1] : a[0].localeCompare(b[0], "en", { numeric: true }));
      rows.sort((a, b) => compareCells(a[index], b[index]) * (isDescending ? -1 : 1));
      renderRows();
    };
  });
  form.oninput = renderRows;
  groupSelect?.addEventListener("change", renderRows);
  form.onsubmit = () => false;
  showMoreButton.onclick = () => { visibleRowCount += 100; renderRows(); };
  renderRows();
}

document.querySelectorAll("section.table").forEach((section, index) => setUpTable(section, tables[index]));

function renderItemRules() {
  const sentences = rulesByItem.filter(([group, item]) => item === productSelect.value && isInSelectedGroup(group))
    .flatMap(([group, , itemSentences]) => itemSentences.map((sentence) => (group ? `${group}: ${sentence}` : sentence)));
  document.querySelector("#item-rules").replaceChildren(
    ...sentences.slice(0, 12).map((textContent) => Object.assign(document.createElement("li"), { textContent })));
}

function renderGroup() {
  // With all groups selected, each finding list shows only its first entries.
  [...document.querySelectorAll(".findings li")].forEach((finding, index) => {
    finding.hidden = !isInSelectedGroup(finding.dataset.group) || (groupSelect?.value === "" && index >= 10);
  });
  if (!productSelect) return;
  const items = new Set(rulesByItem.filter(([group]) => isInSelectedGroup(group)).map(([, item]) => item));
  const selectedItem = productSelect.value;
  productSelect.replaceChildren(...[...items].sort().map((item) => new Option(item, item, false, item === selectedItem)));
  renderItemRules();
}

groupSelect?.addEventListener("change", renderGroup);
productSelect?.addEventListener("change", renderItemRules);
renderGroup();
