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

function layOut(profile) {
  const rows = [
    headlineTiles(profile),
    [findingsCard(profile)],
    [operatorsCard(profile), slowestNodesCard(profile)],
    [timelineCard(profile)],
    [rooflineCard(profile), memoryCard(profile)],
    [nodesCard(profile)],
    [loadCard(profile)],
  ];
  page.append(
    heading(profile),
    ...rows.filter((cards) => cards.some(Boolean)).map((cards) => element("div", { class: "row" }, cards)),
    tooltip.box);
  addEventListener("scroll", () => tooltip.hide(), true);
}

layOut(linked(JSON.parse(document.getElementById("profile-data").textContent)));
