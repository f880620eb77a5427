/** Gene id to value. Null, undefined, NaN or an absent key is a missing gene. */
export type Sample =
  | Readonly<Record<string, number | null | undefined>>
  | ReadonlyMap<string, number | null | undefined>;

export interface Result {
  status: "called" | "indeterminate" | "rejected";
  /** Null unless the status is "called". */
  call: ClassName | null;
  /** Null if the sample is rejected. */
  probabilities: Record<ClassName, number> | null;
  reasons: { code: ReasonCode; message: string }[];
  /** Each class's fuzzy points. Null if the sample is rejected. */
  points: Record<ClassName, number> | null;
  /** The fuzzy rules that counted, with a strength above 0. */
  fired: { id: string; then: ClassName; strength: number; points: number }[];
  trunk: ClassName | null;
  trunkFired: string[];
  fingerprint: string;
  warnings: typeof warnings;
  /** Each check that bears on this model, by the code that its failure gives. */
  checks: Partial<Record<ReasonCode, "passed" | "failed" | "not checked">>;
}

/** The SHA-256 of the rule file's canonical JSON. */
export const fingerprint: string;
/** What every reader of this model's results should know. */
export const warnings: readonly { readonly code: string; readonly message: string }[];
/** The rule file. */
export const model: {
  readonly classes: readonly ClassName[];
  readonly genes: readonly { readonly id: string }[];
  readonly [key: string]: unknown;
};

/** Classify one sample in the units of the training file. Counts need `librarySize`, or a whole profile.
 * `tumourContent`, in percent, is for a model with `checks.min_tumour_content`. */
export function classify(sample: Sample, options?: { librarySize?: number | null; tumourContent?: number | null }): Result;
/** Apply the rules to values that are already in the model's unit, without the sample checks. */
export function applyRules(valuesInUnit: Sample): Result;
