// What Python sends; traits.py and patches.py write it. Every image is a volume here: a picture is
// one slice of it across axis 0. Areas are counts of pixels.

/** [start, stop] on each of three axes */
type Box = number[][];
type Pixel = number[];
/** A slider: its set (0 for the whole image, then the regions) and its factor */
type Handle = { set: number; factor: number };
type Unit = { name: string; scale: number; decimals: number };

type PatchData = {
  box: Box;
  step: number;
  shape: number[];
  radius: number;
  arrays: Record<string, ArrayBufferView>;
};

type Scene = {
  id: number;
  image: number;
  shape: number[];
  ndim: number;
  spacing: number[];
  names: string[];
  colors: string[];
  unit: Unit;
  /** `turn` takes a region's sliders to the whole image's */
  regions: { box: Box; turn: number[][] }[];
  /** Each combination of regions that covers some pixel */
  zones: number[][];
  overview: PatchData;
};

type Edits = {
  /** One row for each set of sliders */
  z: number[][];
  clicks: { pixel: Pixel; label: number; holds: boolean }[];
  areas: number[];
  rotation: string;
  rotations: string[];
  temperature: number;
  undo: boolean;
  redo: boolean;
};

/** A slider as seen across one axis; `pictures` show lowering and raising it */
type Face = { name: string; slice: number; size: number[]; pictures: string[] };
type Card = { norm: number; faces: Face[] };
type Cluster = {
  id: number;
  size: number;
  box: Box;
  peak: Pixel;
  factors: number[];
  advice: string;
};
type Guide = { sets: Card[][]; clusters: Cluster[] | null };

/** What edits do not change. Ranges and doubts are null until they are known. */
type Facts = {
  predicted: number[];
  labelled: number[] | null;
  ranges: number[][] | null;
  level: string;
  basis: string;
  doubts: Pixel[] | null;
};

type Entry = {
  name: string;
  error: number | null;
  edited: boolean;
  done: boolean;
  unsaved: boolean;
};
type Album = { entries: Entry[]; file: string; folder: string; unsaved: boolean };
type Total = { name: string; mapped: number; estimate: number; low: number; high: number };
type Audit = {
  answered: number;
  pixel: Pixel;
  caption: string;
  areas: Total[];
  accuracy: number[] | null;
};
type Message = { text?: string; error?: boolean; replace?: object };
type Look = { image: number; axis: number; slices: number[]; opacity: number; cluster: number };
type About = {
  label: number;
  mean: number;
  truth: number[];
  classes: number[];
  percents: number[];
};

/** The widget's model, or an exported page's stand-in, which can only be read */
type Model = {
  get(name: string): any;
  set?(name: string, value: any): void;
  save_changes?(): void;
  on?(event: string, listener: (...args: any[]) => void): void;
  off?(event: string, listener: (...args: any[]) => void): void;
  send?(content: object): void;
};

type View = import("./view.js").View;
type Part = { update(): void };
