// What this tab has done in Review, as steps to take back.

import { post, verdictOf } from "./outbox.js";
import { changed, put, work } from "./work.js";

// Each has its image's `subject`, and that image's `draft` and `proposals` from before it. A step
// that moves on or writes has a `verb`. One that writes has its letter's `edit`, `verdict` and `over`.
let steps = [];

export const lastStep = () => steps.at(-1);

/** Call it before the step changes anything. */
export function record(subject, place, more = {}) {
  const { digest } = subject;
  steps.push({ subject, place, draft: work.drafts[digest], proposals: work.proposals[digest], ...more });
}

/** Writes a verdict, or null for the original, in place of the draft. */
export function write(subject, place, verdict, verb) {
  const draft = work.drafts[subject.digest];
  const over = draft ? draft.over : verdictOf(subject);
  record(subject, place, { verb, verdict, over });
  put(work.drafts, subject.digest, null);
  lastStep().edit = post({ ...subject, verdict, over });
  changed();
}

export function takeBack() {
  const { subject, draft, proposals, edit, verdict, over } = steps.pop();
  put(work.drafts, subject.digest, edit && draft ? { ...draft, over } : draft);
  put(work.proposals, subject.digest, proposals);
  if (edit) post({ ...subject, verdict: over, over: verdict });
  changed();
}

/** Undo then brings back whichever of the two lost. */
export function afterConflict(letter, theirs, isReplaced) {
  const { path, digest, name, size, sizes, verdict } = letter;
  const step = steps.find(({ edit }) => edit === letter.edit);
  if (isReplaced) {
    if (step) step.over = theirs.verdict;
    return;
  }
  steps = steps.filter((each) => each.subject.digest !== digest);
  const subject = { path, digest, name, size, sizes };
  const draft = step?.draft?.verdict ?? verdict;
  record(subject, step?.place, {
    verb: "Kept the other correction of",
    draft: draft && { ...subject, verdict: draft, over: theirs.verdict },
  });
}
