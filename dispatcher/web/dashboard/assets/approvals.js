// The tool calls that wait for someone's word.

import { get, path, post } from "./api.js";
import { actButton, ask } from "./dialogs.js";
import { html } from "./dom.js";
import { field } from "./forms.js";
import { card, code, json, link, muted, table, when } from "./widgets.js";

export const loadApprovals = async ({ id, status }) =>
  status === "waiting" ? (await get("v1/approvals", { run_id: id })).items : [];

export const approvalsCard = (approvals) =>
  card(
    "Waiting for approval",
    approvals.map((call) =>
      html(
        "div",
        { "data-key": call.token, class: "call" },
        html("p", {}, "The model wants to call ", code(call.tool), " with:"),
        json(call.args, `Arguments of ${call.tool}`),
        html("div", { class: "actions" }, button(call, false), button(call, true)),
      ),
    ),
  );

// Those of several runs.
export const approvalsList = ({ items, cursor }) =>
  card(
    "Waiting for approval",
    table(items, (call) => call.token, [
      ["Run", (call) => link("run", { id: call.run_id }, call.task), "main"],
      ["Tool", (call) => code(call.tool)],
      [
        "Arguments",
        (call) => html("div", { class: "clamp" }, code(JSON.stringify(call.args))),
        "wide",
      ],
      ["Asked", (call) => when(call.requested_at), "number"],
      ["Actions", (call) => [button(call, false), button(call, true)], "buttons"],
    ]),
    cursor && muted("More may be waiting behind these."),
  );

function button({ token, tool, args }, approved) {
  const verb = approved ? "Approve" : "Deny";
  async function act({ message }) {
    await post(path`v1/approvals/${token}`, { approved, message: message || null });
    return `${approved ? "Approved" : "Denied"} the call of ${tool}.`;
  }
  const content = () => [
    json(args, "Arguments"),
    !approved && field("What to tell the model (optional)", { name: "message" }),
  ];
  return actButton(verb, `${verb} ${tool}`, () =>
    ask(`${verb} the call of ${tool}?`, content(), verb, { danger: !approved, act }),
  );
}
