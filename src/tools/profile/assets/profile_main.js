// Reads the data that html_profile.cpp wrote and lays out the sections. Times are nanoseconds.
// Operators and nodes come slowest first.

const COLOURED_OPERATORS = 7;

/** Gives the top operators their colours, and replaces the positions of nodes with the nodes. */
function linked(profile) {
  const { operators, nodes, timeline } = profile;
  operators.forEach((operator, rank) => (operator.series = rank < COLOURED_OPERATORS ? rank : "other"));
  const seriesOf = new Map(operators.map(({ name, series }) => [name, series]));
  for (const node of nodes) Object.assign(node, { series: seriesOf.get(node.op), coverCount: node.covers?.length });
  timeline.spans.forEach((span, position) => {
    span.node = nodes[span.node];
    span.node.position ??= position;
  });
  return { ...profile, groups: [...operators.slice(0, COLOURED_OPERATORS), { name: "Other", series: "other" }] };
}

function layOut(profile, firstCard) {
  Object.assign(selection, { node: undefined, listeners: [] });
  const rows = [
    [firstCard],
    headlineTiles(profile),
    [findingsCard(profile)],
    [operatorsCard(profile), slowestNodesCard(profile)],
    [timelineCard(profile)],
    [rooflineCard(profile), memoryCard(profile)],
    [nodesCard(profile)],
    [loadCard(profile)],
  ];
  page.replaceChildren(
    heading(profile),
    ...rows.filter((cards) => cards.some(Boolean)).map((cards) => element("div", { class: "row" }, cards)),
    tooltip.box);
}

function layOutGeneration(data) {
  const { prompt, steps } = data.phases;
  const profiles = { prompt: linked(prompt), steps: linked({ ...steps, warnings: prompt.warnings }) };
  const show = (phase) => layOut(profiles[phase], generationCard(data, phase, show));
  show("steps");
}

const pageData = JSON.parse(document.getElementById("profile-data").textContent);
if (pageData.phases) layOutGeneration(pageData);
else layOut(linked(pageData));
addEventListener("scroll", () => tooltip.hide(), true);
