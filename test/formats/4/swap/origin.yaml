format: 1
order: 1798696455766783507
deployment: /data/swap.yaml
folder: /data/runs/20261231-055415
inode: 2253875
