// What pressing Run will charge, in words.

import { costText, counted, general, percent } from "./numbers.js";
import { isExplain } from "./sql.js";

/** `cost` is what a preview gave for this very query and δ, if one has. */
export function priceOf(request, { cost, isPaid, budget }) {
  if (isPaid) return free("Already paid for", "Run shows the same answer again, for free.");
  if (isExplain(request.sql)) return free("Free", "A plan reads no private row.");
  if (cost?.epsilon === 0) return free("Free", "This query reads only public tables.");

  const { epsilon } = request;
  const delta = cost?.delta ? request.delta : 0;
  const ifNeeded =
    request.delta && !delta ? ` and, only if needed, δ = ${general(request.delta, 10)}` : "";
  const price = { epsilon, charge: `Charges ${costText({ epsilon, delta })}`, ifNeeded };
  const share = budget.shareOf(epsilon);
  if (share > 1 || delta > budget.remaining.delta) {
    const [name, left] = share > 1 ? ["ε", "epsilon"] : ["δ", "delta"];
    const remark = `Over budget: only ${name} = ${general(budget.remaining[left], 10)} is left.`;
    return { ...price, remark, isDear: true };
  }
  const fit = Math.floor(Math.min(1 / share, delta ? budget.remaining.delta / delta : 1e15) + 1e-9);
  const enough = `pays for ${counted(fit, "such query", "such queries")}`;
  return { ...price, remark: `That is ${percent(share)} of what is left, which ${enough}.` };
}

const free = (charge, remark) => ({ epsilon: 0, charge, remark });
