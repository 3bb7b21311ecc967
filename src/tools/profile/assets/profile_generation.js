// The speed of a language model's prompt and steps, and the choice between their profiles.

/** `generation` is as `--json` has it, in microseconds. `show(phase)` changes the profile below. */
function generationCard({ generation, loop }, shown, show) {
  const phaseTile = (label, { tokens_per_second, run_us, planning_us, bytes_read, bandwidth_share }) =>
    tile(label, `${rateText(tokens_per_second)} tokens/s`,
      `${timeText(1000 * run_us)} a run, ${timeText(1000 * planning_us)} of planning`,
      `reads ${bytesText(bytes_read)}${known(bandwidth_share) ? `, at ${shareText(bandwidth_share)} of the bandwidth` : ""}`);
  const button = (phase, label) =>
    element("button", { "aria-pressed": String(phase === shown), click: () => show(phase) }, label);
  const controls = [faint("Profile of"), button("prompt", "the prompt"), button("steps", "a step")];
  return card({ id: "generation", title: "Generation", caption: `${loop[0].toUpperCase()}${loop.slice(1)}.`, controls },
    element("div", { class: "row" },
      tile("First token", timeText(1000 * generation.first_token_us), "after loading, with planning and packing"),
      phaseTile("Prompt", generation.prompt),
      phaseTile("Steps", generation.steps)));
}
