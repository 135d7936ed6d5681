// What an image shows, as { rows, proposals }. Every function here returns a new state, so the history can keep old ones.
//
// A row is { label, labelled_by, is_skipped }, as in the table. A proposal is { label, by }: a mesh that nobody has
// accepted, which is never saved. It is by the "model", or by "nobody" if it is only somewhere to start from.
// A choice among them is { list: "rows" or "proposals", index }.
import { areAlike } from "./label.js";

const EMPTY_ROW = { label: null, labelled_by: "", is_skipped: false };

export function choicesIn(state) {
  const choices = ["rows", "proposals"].flatMap((list) => state[list].map((_, index) => ({ list, index })));
  return choices.filter((choice) => faceAt(state, choice).label);
}

export const faceAt = (state, choice) => (choice ? state[choice.list][choice.index] : undefined);
export const isSameChoice = (a, b) => a?.list === b?.list && a?.index === b?.index;
export const isSkipped = ({ rows }) => rows.some((row) => row.is_skipped) && !rows.some(isUsable);
const isUsable = (row) => row.label && !row.is_skipped;

/** The chosen face with this label, and its choice. A proposal takes the first row that is free. */
export function labelled(state, choice, label, by) {
  const rows = state.rows.map((row) => (isSkipped(state) ? { ...row, is_skipped: false } : row));
  let { proposals } = state;
  let { index } = choice;
  if (choice.list === "proposals") {
    proposals = proposals.toSpliced(index, 1);
    index = rows.findIndex((row) => !row.label);
    if (index < 0) index = rows.length;
  }
  rows[index] = { label, labelled_by: by, is_skipped: false };
  return { rows, proposals, choice: { list: "rows", index } };
}

export function without({ rows, proposals }, { list, index }) {
  if (list === "proposals") return { rows, proposals: proposals.toSpliced(index, 1) };
  return { rows: rows.with(index, { ...EMPTY_ROW, is_skipped: rows[index].is_skipped }), proposals };
}

export function withStart({ rows, proposals }, label) {
  const kept = proposals.filter((proposal) => proposal.by !== "nobody");
  return { rows, proposals: [...kept, { label, by: "nobody" }], choice: { list: "proposals", index: kept.length } };
}

/** Its labels are kept, in case it is wanted after all. */
export function skipped({ rows, proposals }) {
  return { rows: (rows.length ? rows : [EMPTY_ROW]).map((row) => ({ ...row, is_skipped: true })), proposals };
}

/** Empty rows at the end do not count. */
export function areRowsAlike(first, second) {
  return Array.from({ length: Math.max(first.length, second.length) }).every((_, index) => {
    const [one, other] = [first[index] ?? EMPTY_ROW, second[index] ?? EMPTY_ROW];
    return one.is_skipped === other.is_skipped && areAlike(one.label, other.label);
  });
}
