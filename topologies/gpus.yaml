# GPU models, for `machine.gpu`. The clock is the makers' boost clock for the SXM or OAM part.
v100: {clock: 1530 MHz}
a100: {clock: 1410 MHz}
h100: {clock: 1830 MHz}
h200: {clock: 1830 MHz}
gh200: {clock: 1980 MHz}
b200: {clock: 1965 MHz}
gb200: {clock: 2062 MHz}
mi210: {clock: 1700 MHz}
mi250x: {clock: 1700 MHz}
mi300x: {clock: 2100 MHz}
