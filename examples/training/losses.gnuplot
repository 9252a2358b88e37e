# Draws the CSV file named by the first argument, as SVG on standard output.
set terminal svg size 720,400 font "sans-serif,13" background "white"
set datafile separator ","
set key autotitle columnhead
set logscale y
set format y "%g"
set xlabel "step"
set ylabel "test loss"
set grid
set border 3
set tics nomirror
plot ARG1 using 1:2 with lines linewidth 2 linecolor "#555555" dashtype 2, \
     "" using 1:3 with lines linewidth 2 linecolor "#D55E00", \
     "" using 1:4 with lines linewidth 2 linecolor "#0072B2"
