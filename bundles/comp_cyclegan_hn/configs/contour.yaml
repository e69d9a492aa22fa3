# The paper's Comp-cycleGAN (contour): the whole body's contour is a second input. Stacks on tuned.yaml too.
with_contour: true
