from wayline.cli import main

main(prog_name="wayline")
